import { formatSize } from '../base/size.ts';
import type { PoolView } from '../http/admin/schemas.ts';
import { POOL_MISSING_ADVICE } from '../telemetry/advice.ts';
import { advice, badge, type Tone } from './badges.ts';
import { html } from './dom.ts';
import { ago, count, line, number, span } from './format.ts';
import { timeline } from './timeline.ts';

const SHOWN_AT_FIRST = 25;
const OPEN_AT_FIRST = 3;
const MIN_POOLS_FOR_FILTER = 8;

/** The states are listed with the most urgent first. */
const TONES: Record<PoolView['state'], Tone> = {
  failed: 'bad',
  missing: 'bad',
  stale: 'warn',
  warming: 'busy',
  ready: 'good',
};
const STATES = Object.keys(TONES);

/** What the reader has chosen to see. */
export interface PoolChoices {
  filter: string;
  all: boolean;
  /** By name, for pools that were opened or closed by hand. */
  open: Map<string, boolean>;
}

export function poolSection(pools: PoolView[], choices: PoolChoices, now: number): Element {
  const filter = choices.filter.trim().toLowerCase();
  const matching = pools
    .filter(({ name, state }) => name.toLowerCase().includes(filter) || state === filter)
    .sort(
      (a, b) =>
        STATES.indexOf(a.state) - STATES.indexOf(b.state) || b.nodesWaiting - a.nodesWaiting,
    );
  const rows = matching.slice(0, choices.all ? undefined : SHOWN_AT_FIRST).map((pool, index) => {
    const openByDefault =
      matching.length === 1 || (pool.state !== 'ready' && index < OPEN_AT_FIRST);
    return poolRow(pool, choices.open.get(pool.name) ?? openByDefault, now);
  });
  const label = 'Filter by name or state';
  const nothing = filter
    ? 'No pool matches.'
    : 'A pool is a subfolder of --pools, or on Kubernetes a token Secret. Add one, and it shows here.';

  return html(
    'section.pools',
    { 'aria-label': 'Pools' },
    html(
      'header',
      {},
      html('h2', {}, 'Pools'),
      html('span.quiet', {}, number(pools.length)),
      (pools.length >= MIN_POOLS_FOR_FILTER || choices.filter !== '') &&
        html('input', { type: 'search', name: 'filter', placeholder: label, 'aria-label': label }),
    ),
    rows.length > 0 ? html('ul.rows', {}, ...rows) : html('p.nothing', {}, nothing),
    matching.length > SHOWN_AT_FIRST &&
      html(
        'footer',
        {},
        html(
          'button',
          { name: 'all' },
          choices.all ? `Show the first ${SHOWN_AT_FIRST}` : `Show all ${number(matching.length)}`,
        ),
      ),
  );
}

function poolRow(pool: PoolView, open: boolean, now: number): Element {
  const { name, state, stage, failure, payload, nodesWaiting } = pool;
  const summary = line(
    !open && failure?.code,
    stage && `now: ${stage}`,
    payload && `${formatSize(payload.bytes)}, rendered ${ago(payload.renderedAt, now)}`,
    !!payload?.warnings.length && count(payload.warnings.length, 'warning'),
  );
  return html(
    'li.pool',
    { 'data-key': name },
    html(
      'div.gist',
      {},
      badge(TONES[state], state),
      html(
        'h3',
        {},
        html('button', { name: 'pool', value: name, 'aria-expanded': String(open) }, name),
      ),
      nodesWaiting > 0 && html('b.waiting.warn', {}, `${count(nodesWaiting, 'node')} waiting`),
      html('span.quiet', {}, summary),
    ),
    open && poolDetails(pool, now),
  );
}

function poolDetails(pool: PoolView, now: number): Element {
  const { state, renderer, failure, payload } = pool;
  const warnings = payload?.warnings.map((text) => html('li', {}, text)) ?? [];
  return html(
    'div.details',
    {},
    failure && failureNote(failure, now),
    state === 'stale' && html('p.meaning', {}, 'Nodes get the last good payload meanwhile.'),
    state === 'missing' && advice(`Its folder is gone, and its nodes wait. ${POOL_MISSING_ADVICE}`),
    timeline(pool, now),
    warnings.length > 0 &&
      html('div.warnings', {}, html('h4', {}, 'Warnings'), html('ul.message', {}, ...warnings)),
    html(
      'p.quiet',
      {},
      line(
        `${renderer} renderer`,
        payload && `spec ${payload.spec}`,
        payload && `digest ${payload.digest.slice(0, 12)}`,
      ),
    ),
  );
}

function failureNote(failure: NonNullable<PoolView['failure']>, now: number): Element {
  const { code, stage, message, retryAt } = failure;
  const retry = retryAt && `next try in ${span(Date.parse(retryAt) - now)}`;
  return html(
    'div.failure',
    {},
    html('p', {}, html('b', {}, code), ' ', html('span.quiet', {}, line(`at ${stage}`, retry))),
    html('p.message', {}, message),
    advice(failure.advice),
  );
}
