import { PARTIAL_WARNING } from '../telemetry/advice.ts';
import type { Snapshot } from './api.ts';
import { mark } from './badges.ts';
import { html } from './dom.ts';
import { clock } from './format.ts';
import { findings } from './headline.ts';
import { nodeSection } from './nodes.ts';
import { type PoolChoices, poolSection } from './pools.ts';
import { trafficSection } from './traffic.ts';

export interface SignedOut {
  kind: 'signed-out';
  /** Why the last credential was refused. */
  refusal?: string;
}

export interface SignedIn {
  kind: 'signed-in';
  choices: PoolChoices;
  snapshot?: Snapshot;
  /** Why the last refresh failed. */
  outage?: string | undefined;
}

export type State = SignedOut | SignedIn;

/** The title carries the worst finding, so that it shows while the tab is in the background. */
export function titleOf(state: State): string {
  if (state.kind === 'signed-out') return 'Pilotlight';
  if (state.outage) return 'No answer · Pilotlight';
  return state.snapshot ? `${findings(state.snapshot)[0].text} · Pilotlight` : 'Pilotlight';
}

export function bodyOf(state: State): Element {
  const signedIn = state.kind === 'signed-in';
  const updated = signedIn && state.snapshot && `Updated ${clock(state.snapshot.now)}`;
  return html(
    'body',
    {},
    html(
      'header.top',
      {},
      html('img', { src: 'page/icon.svg', alt: '' }),
      html('h1', {}, 'Pilotlight'),
      html('span.quiet', {}, updated),
      signedIn && html('button', { name: 'sign-out' }, 'Sign out'),
    ),
    signedIn ? status(state) : signIn(state),
  );
}

function signIn({ refusal }: SignedOut): Element {
  const field = { id: 'credential', type: 'password', required: '', autocomplete: 'off' };
  return html(
    'main.sign-in',
    {},
    html(
      'form',
      {},
      html('label', { for: 'credential' }, 'Admin credential'),
      html('input', field),
      html('button', {}, 'Sign in'),
    ),
    html('div', { role: 'alert' }, refusal && notice('bad', `Not signed in: ${refusal}.`)),
    html(
      'p.quiet',
      {},
      'The admin token is the file admin-token in the state directory, or on Kubernetes the ',
      'Secret pilotlight-admin-token. It is kept until this tab is closed.',
    ),
  );
}

function status({ snapshot, outage, choices }: SignedIn): Element {
  const age = snapshot ? ` What follows is from ${clock(snapshot.now)}.` : '';
  const headline = (snapshot ? findings(snapshot) : []).map(({ tone, text }) =>
    html('span', {}, mark(tone), text),
  );
  return html(
    'main.status',
    {},
    html(
      'div.notices',
      { role: 'alert' },
      outage && notice('bad', `${outage}. Still trying.${age}`),
      snapshot?.partial && notice('warn', `Incomplete: ${PARTIAL_WARNING}.`),
    ),
    html('p.headline', { role: 'status' }, ...headline, !snapshot && !outage && 'Loading…'),
    snapshot && trafficSection(snapshot.traffic),
    snapshot && poolSection(snapshot.pools, choices, snapshot.now),
    snapshot && nodeSection(snapshot),
  );
}

function notice(tone: 'bad' | 'warn', text: string): Element {
  return html(`p.notice.${tone}`, {}, mark(tone), text);
}
