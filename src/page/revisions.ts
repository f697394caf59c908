import type { RevisionList, RevisionView } from '../http/admin/revision-schemas.ts';
import type { PoolView } from '../http/admin/schemas.ts';
import { advice, badge, tag, type Tone } from './badges.ts';
import { changeList } from './changes.ts';
import type { Choices } from './choices.ts';
import { type Child, html } from './dom.ts';
import { line, someOf, when } from './format.ts';
import type { Lookups } from './lookups.ts';

type Canary = NonNullable<PoolView['canaries']>[number];

/** What a pool's row is drawn from, besides the pool. */
export interface PoolContext {
  choices: Choices;
  lookups: Lookups;
  now: number;
}

const REVISION_TONES: Record<RevisionView['state'], Tone> = {
  serving: 'good',
  candidate: 'busy',
  previous: 'none',
  skipped: 'none',
};

const CANARY_TONES: Record<Canary['state'], Tone> = {
  overdue: 'bad',
  waiting: 'none',
  fetched: 'busy',
  booted: 'good',
};

/** The newer revision of a pinned pool was turned down, so it does not count as waiting. */
export function hasCandidate({ candidate, pinned }: PoolView): boolean {
  return candidate !== undefined && !pinned;
}

export function isHeldBack(pool: PoolView): boolean {
  const isOverdue = !!pool.canaries?.some(({ state }) => state === 'overdue');
  return isOverdue && hasCandidate(pool) && pool.publish === 'booted';
}

/** Says in a pool's closed row that it does not serve its newest inputs. */
export function revisionTags(pool: PoolView): Child[] {
  const { revision, candidate, pinned } = pool;
  const [tone, word] = isHeldBack(pool)
    ? (['bad', 'held back'] as const)
    : (['busy', 'waiting'] as const);
  return [
    pinned && tag('warn', `pinned to revision ${revision ?? ''}`),
    candidate !== undefined &&
      tag(pinned ? 'none' : tone, `candidate ${candidate} ${pinned ? 'on hold' : word}`),
  ];
}

/** Returns nothing for a pool that has had only one revision. */
export function revisionDetails(pool: PoolView, context: PoolContext): Child {
  const { name, revision = 1, candidate, pinned } = pool;
  if (revision === 1 && candidate === undefined && !pinned) return false;
  const version = [revision, candidate, pinned].join();
  const route = `pools/${encodeURIComponent(name)}/revisions`;
  const { answer, error } = context.lookups.get<RevisionList>(route, version);
  const rows = answer?.revisions.map((one, index, all) => {
    const base = one.state === 'candidate' ? revision : all[index + 1]?.number;
    return revisionRow(name, one, base, context);
  });
  const step = nextStep(pool);
  return html(
    'div.revisions',
    {},
    step && advice(step),
    canaryList(pool.canaries ?? []),
    html(
      'div.kept',
      {},
      html('h4', {}, 'History'),
      rows ? html('ol.history', {}, ...rows) : html('p.quiet', {}, error ?? 'Loading…'),
    ),
  );
}

function nextStep(pool: PoolView): string | undefined {
  const { candidate, pinned, publish, canaries = [] } = pool;
  if (pinned) {
    return 'The pool was rolled back, and no edit reaches its nodes. "pilotlight pool unpin" follows the inputs again.';
  }
  if (candidate === undefined) return undefined;
  if (isHeldBack(pool)) {
    return `A canary fetched revision ${candidate} and has not checked in. Look at its console before you promote.`;
  }
  if (publish === 'booted' && canaries.length > 0) {
    return `Wait: revision ${candidate} serves by itself once every canary has checked in.`;
  }
  return `"pilotlight pool try" gives revision ${candidate} to some machines, and "pilotlight pool promote" to all.`;
}

function canaryList(canaries: Canary[]): Child {
  const rows = Object.entries(CANARY_TONES).map(([state, tone]) => {
    const names = canaries
      .filter((canary) => canary.state === state)
      .map(({ machine, tokenId = '' }) => machine ?? `token ${tokenId}`);
    return names.length > 0 && html('li', {}, badge(tone, state), ' ', someOf(names));
  });
  return (
    canaries.length > 0 &&
    html('div.trial', {}, html('h4', {}, 'Canaries'), html('ul.canaries', {}, ...rows))
  );
}

/** `base` is the revision that this one is compared with. A candidate's changes start open. */
function revisionRow(
  pool: string,
  { number, state, digest, renderedAt }: RevisionView,
  base: number | undefined,
  { choices, lookups, now }: PoolContext,
): Element {
  const key = `${number} ${pool}`;
  const open = choices.openChanges.get(key) ?? state === 'candidate';
  const button = {
    name: 'changes',
    value: key,
    'aria-expanded': String(open),
    'aria-label': `Changes of revision ${number}`,
  };
  return html(
    'li',
    { 'data-key': number },
    html(
      'div.entry',
      {},
      html(
        'p',
        {},
        badge(REVISION_TONES[state], state),
        html('b', {}, `revision ${number}`),
        html('span.quiet', {}, line(when(renderedAt, now), digest.slice(0, 8))),
      ),
      base !== undefined && html('button', button, 'Changes'),
    ),
    open && base !== undefined && changeList(pool, base, number, lookups, now),
  );
}
