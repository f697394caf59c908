import { PARTIAL_WARNING } from '../telemetry/advice.ts';
import type { Snapshot } from './api.ts';
import { mark } from './badges.ts';
import type { Choices } from './choices.ts';
import { type Child, html } from './dom.ts';
import { clock, span } from './format.ts';
import { findings } from './headline.ts';
import type { Lookups } from './lookups.ts';
import { machineSection } from './machines.ts';
import { nodeSection } from './nodes.ts';
import { poolSection } from './pools.ts';
import { trafficSection } from './traffic.ts';

export interface SignedOut {
  kind: 'signed-out';
  /** Why the last credential was refused. */
  refusal?: string;
}

export interface SignedIn {
  kind: 'signed-in';
  choices: Choices;
  lookups: Lookups;
  snapshot?: Snapshot;
  /** Why the snapshot is out of date. */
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
  return html(
    'body',
    {},
    html(
      'header.top',
      {},
      html('img', { src: 'page/icon.svg', alt: '' }),
      html('h1', {}, 'Pilotlight'),
      html('span.quiet', {}, signedIn && updated(state)),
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
      'Secret pilotlight-admin-token. A server with --rbac-login takes a Kubernetes token too. ',
      'The credential is kept until this tab is closed.',
    ),
  );
}

function updated({ snapshot, outage }: SignedIn): string | undefined {
  if (!snapshot) return undefined;
  const age = Date.now() - snapshot.receivedAt;
  return outage ? `Updated ${span(age)} ago` : `Updated ${clock(snapshot.takenAt)}`;
}

function status(state: SignedIn): Element {
  const { snapshot, outage } = state;
  const age = snapshot ? ` What follows is from ${clock(snapshot.takenAt)}.` : '';
  return html(
    outage ? 'main.status.out-of-date' : 'main.status',
    {},
    html(
      'div.notices',
      { role: 'alert' },
      outage && notice('bad', `${outage}. Still trying.${age}`),
      snapshot?.partial && notice('warn', `Incomplete: ${PARTIAL_WARNING}.`),
    ),
    html('p.headline', { role: 'status' }, ...headline(state)),
    ...(snapshot ? sections(snapshot, state) : []),
  );
}

function headline({ snapshot, outage }: SignedIn): Child[] {
  if (outage) return [html('span', {}, mark('bad'), 'No answer from the server')];
  if (!snapshot) return ['Loading…'];
  return findings(snapshot).map(({ tone, text, target, kind }) =>
    html('a', { href: `#${target}`, 'data-key': kind }, mark(tone), text),
  );
}

function sections(snapshot: Snapshot, { choices, lookups }: SignedIn): Child[] {
  const { takenAt, receivedAt, traffic, pools, nodes, inventory } = snapshot;
  const now = takenAt + Date.now() - receivedAt;
  return [
    trafficSection(traffic, nodes.startedAt),
    poolSection(pools, { choices, lookups, now }),
    nodeSection(nodes, now),
    machineSection(inventory, choices, now),
  ];
}

function notice(tone: 'bad' | 'warn', text: string): Element {
  return html(`p.notice.${tone}`, {}, mark(tone), text);
}
