import { formatSize } from '../base/size.ts';
import type { PoolView } from '../http/admin/schemas.ts';
import { POOL_MISSING_ADVICE } from '../telemetry/advice.ts';
import { advice, badge, messages, tag, type Tone } from './badges.ts';
import { html } from './dom.ts';
import { ago, count, line, moment, when } from './format.ts';
import { listFooter, listHeader, matches, SHOWN_AT_FIRST } from './list.ts';
import {
  hasCandidate,
  isHeldBack,
  type PoolContext,
  revisionDetails,
  revisionTags,
} from './revisions.ts';
import { timeline } from './timeline.ts';

const OPEN_AT_FIRST = 3;

/** The states are listed with the most urgent first. */
const TONES: Record<PoolView['state'], Tone> = {
  failed: 'bad',
  missing: 'bad',
  stale: 'warn',
  warming: 'busy',
  ready: 'good',
};
const STATES = Object.keys(TONES);

export function poolSection(pools: PoolView[], context: PoolContext): Element {
  const { choices } = context;
  const { filter, all } = choices.lists.pools;
  const matching = pools
    .filter((pool) => matches(filter, searchTexts(pool)))
    .sort(
      (a, b) =>
        STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
        b.nodesWaiting - a.nodesWaiting ||
        attention(b) - attention(a),
    );
  const rows = matching
    .filter(
      ({ name }, index) => all || index < SHOWN_AT_FIRST.pools || name === choices.focusedPool,
    )
    .map((pool, index) => {
      const isNotable = pool.state !== 'ready' || attention(pool) > 0;
      const openByDefault = matching.length === 1 || (isNotable && index < OPEN_AT_FIRST);
      return poolRow(pool, choices.open.get(pool.name) ?? openByDefault, context);
    });
  const nothing = filter
    ? 'No pool matches.'
    : 'A pool is a subfolder of --pools, or on Kubernetes an IgnitionPool or a token Secret. Add one, and it shows here.';

  return html(
    'section.pools',
    { id: 'pools', 'aria-label': 'Pools', tabindex: -1 },
    listHeader('pools', 'Pools', pools.length, 'Filter by name, state or error', choices),
    rows.length > 0 ? html('ul.rows', {}, ...rows) : html('p.nothing', {}, nothing),
    listFooter('pools', matching.length, choices),
  );
}

/** Ranks the pools of one state. It is 0 for a pool that follows its inputs. */
function attention(pool: PoolView): number {
  if (pool.failure) return 4;
  if (isHeldBack(pool)) return 3;
  if (hasCandidate(pool)) return 2;
  return pool.pinned ? 1 : 0;
}

function searchTexts(pool: PoolView): (string | false | undefined)[] {
  const { name, state, failure, nodesWaiting, pinned, candidate } = pool;
  const tags = [nodesWaiting > 0 && 'waiting', pinned && 'pinned', !!candidate && 'candidate'];
  return [name, state, failure?.code, failure?.message, ...tags];
}

function poolRow(pool: PoolView, open: boolean, context: PoolContext): Element {
  const { name, state, stage, failure, payload, nodesWaiting } = pool;
  const summary = line(
    !open && failure?.code,
    stage && `now: ${stage}`,
    payload && `${formatSize(payload.bytes)}, rendered ${ago(payload.renderedAt, context.now)}`,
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
      nodesWaiting > 0 && tag('warn', `${count(nodesWaiting, 'node')} waiting`),
      ...revisionTags(pool),
      html('span.quiet', {}, summary),
    ),
    open && poolDetails(pool, context),
  );
}

function poolDetails(pool: PoolView, context: PoolContext): Element {
  const { state, renderer, failure, payload, revision, stages } = pool;
  const { now } = context;
  const warnings = payload?.warnings.map((text) => html('li', {}, text)) ?? [];
  return html(
    'div.details',
    {},
    failure && failureNote(failure, stages?.at(-1)?.endedAt, now),
    state === 'stale' && html('p.meaning', {}, 'Nodes get the last good payload meanwhile.'),
    state === 'missing' && advice(`The pool is gone, and its nodes wait. ${POOL_MISSING_ADVICE}`),
    revisionDetails(pool, context),
    timeline(pool, now),
    warnings.length > 0 &&
      html('div.warnings', {}, html('h4', {}, 'Warnings'), html('ul.message', {}, ...warnings)),
    html(
      'p.quiet',
      {},
      line(
        `${renderer} renderer`,
        revision !== undefined && `revision ${revision}`,
        payload && `rendered ${moment(payload.renderedAt, now)}`,
        payload && `spec ${payload.spec}`,
        payload && `digest ${payload.digest.slice(0, 12)}`,
      ),
    ),
  );
}

function failureNote(
  failure: NonNullable<PoolView['failure']>,
  failedAt: string | undefined,
  now: number,
): Element {
  const { code, stage, message, retryAt } = failure;
  const context = line(`at ${stage}`, failedAt && when(failedAt, now));
  const otherwise =
    retryAt && Date.parse(retryAt) > now ? ` Otherwise the next try is ${when(retryAt, now)}.` : '';
  return html(
    'div.failure',
    {},
    html('p', {}, html('b', {}, code), ' ', html('span.quiet', {}, context)),
    messages(message),
    advice(failure.advice),
    html('p.retry.quiet', {}, `An edit of its inputs is tried at once.${otherwise}`),
  );
}
