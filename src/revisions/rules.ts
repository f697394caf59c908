// Each rule is a pure function from a pool's record to its next record.
import { PilotlightError } from '../base/errors.ts';
import type { Render } from '../pools/pool.ts';
import type { PublishMode } from '../pools/source.ts';
import {
  canariesOf,
  type Canary,
  candidateOf,
  type Revision,
  revisionOf,
  type RevisionRecord,
  revisionWith,
} from './record.ts';

/** Takes in a result of the pool's inputs. One that equals a kept revision is that revision. */
export function withResult(
  record: RevisionRecord,
  render: Render,
  mode: PublishMode | undefined,
  now: number,
): RevisionRecord {
  const known = revisionWith(record, render);
  const latest = known?.number ?? record.lastNumber + 1;
  const { trial, ...rest } = record;
  const next: RevisionRecord = {
    ...rest,
    revisions: known
      ? record.revisions.map((one) => (one === known ? { ...one, render } : one))
      : [{ number: latest, render, hasServed: false }, ...record.revisions],
    lastNumber: Math.max(latest, record.lastNumber),
    recordedUntil: Math.max(render.renderedAt, record.recordedUntil),
    latest,
  };
  if (latest === record.latest) return follow({ ...next, ...(trial && { trial }) }, mode);

  // The canaries go on to a newer candidate, and must boot from it anew.
  const canaries = canariesOf(record).map((canary) => ({ ...canary, since: now }));
  if (canaries.length > 0 && candidateOf(next)) next.trial = { revision: latest, canaries };
  return follow(next, mode);
}

/** Serves the latest revision if nothing holds it back. */
export function follow(record: RevisionRecord, mode: PublishMode | undefined): RevisionRecord {
  const isHeld = mode !== 'auto' || record.pin !== undefined;
  return isHeld || record.latest === record.serving ? record : serve(record, record.latest);
}

/** Gives the candidate to more canaries or, with `only`, to just these. */
export function tryCandidate(
  record: RevisionRecord,
  added: Canary[],
  { only = false } = {},
): RevisionRecord {
  const revision = requireCandidate(record).number;
  const keyOf = ({ kind, id }: Canary): string => `${kind} ${id}`;
  const wanted = new Map(added.map((canary) => [keyOf(canary), canary]));
  for (const canary of canariesOf(record)) {
    if (!only || wanted.has(keyOf(canary))) wanted.set(keyOf(canary), canary);
  }
  return { ...record, trial: { revision, canaries: [...wanted.values()] } };
}

/** Serves the candidate, and ends any pin. `expected` guards against a newer candidate. */
export function promote(record: RevisionRecord, expected?: number): RevisionRecord {
  const { number } = requireCandidate(record);
  if (expected !== undefined && expected !== number) {
    throw new PilotlightError('Conflict', `the candidate is revision ${number}, not ${expected}`);
  }
  return serve(withoutPin(record), number);
}

/** Serves and pins a kept revision: by default, the one that served before. */
export function rollBack(record: RevisionRecord, wanted?: number): RevisionRecord {
  const { serving, latest, servedBefore, pin } = record;
  const target = wanted ?? servedBefore.at(-1);
  if (target === undefined) {
    throw new PilotlightError('Conflict', `no kept revision served before revision ${serving}`);
  }
  requireRevision(record, target);
  const withdrawn = latest === serving || latest === target ? latest : pin?.withdrawn;
  const next = { ...serve(record, target), pin: withdrawn === undefined ? {} : { withdrawn } };
  const position = servedBefore.indexOf(target);
  if (position >= 0) next.servedBefore = servedBefore.slice(0, position);
  if (next.trial?.revision !== target && canariesOf(next).length === 0) delete next.trial;
  return next;
}

export function unpin(record: RevisionRecord, mode: PublishMode | undefined): RevisionRecord {
  return record.pin ? follow(withoutPin(record), mode) : record;
}

/**
 * Forgets all but `keep` revisions. The serving and the latest one always stay, and the one that a
 * rollback would serve is the last of the others to go.
 */
export function prune(record: RevisionRecord, keep: number): RevisionRecord {
  const { revisions, serving, latest, servedBefore } = record;
  if (revisions.length <= keep) return record;
  const kept = new Set([serving, latest]);
  for (const number of [...servedBefore.slice(-1), ...revisions.map((one) => one.number)]) {
    if (kept.size < keep) kept.add(number);
  }
  return {
    ...record,
    revisions: revisions.filter(({ number }) => kept.has(number)),
    servedBefore: servedBefore.filter((number) => kept.has(number)),
  };
}

/**
 * Picks the two revisions of a diff. By default, they are the one that serves and a newer one that
 * is held back, or else the one that served before and the one that serves.
 */
export function pairToCompare(
  record: RevisionRecord,
  from: number | undefined,
  to = record.latest,
): [Revision, Revision] {
  const { serving, servedBefore, revisions } = record;
  const before = servedBefore.at(-1) ?? revisions.find(({ number }) => number < to)?.number;
  const first = from ?? (to === serving ? before : serving);
  if (first === undefined) {
    throw new PilotlightError('Conflict', `no revision before ${to} is kept to compare it with`);
  }
  return [requireRevision(record, first), requireRevision(record, to)];
}

export function requireRevision(record: RevisionRecord, number: number): Revision {
  const revision = revisionOf(record, number);
  if (revision) return revision;
  const kept = record.revisions.map((one) => one.number).join(', ');
  throw new PilotlightError('NotFound', `there is no revision ${number}; the pool keeps ${kept}`);
}

export function requireCandidate(record: RevisionRecord): Revision {
  const candidate = revisionOf(record, candidateOf(record));
  if (candidate) return candidate;
  const why =
    record.latest === record.serving
      ? `revision ${record.serving} is the latest, and serves`
      : `revision ${record.latest} was rolled back; change the inputs, or unpin the pool`;
  throw new PilotlightError('Conflict', `there is no candidate: ${why}`);
}

function serve(record: RevisionRecord, number: number): RevisionRecord {
  if (number === record.serving) return record;
  return {
    ...record,
    revisions: record.revisions.map((one) =>
      one.number === number ? { ...one, hasServed: true } : one,
    ),
    serving: number,
    servedBefore: [...record.servedBefore.filter((one) => one !== number), record.serving],
  };
}

function withoutPin(record: RevisionRecord): RevisionRecord {
  const next = { ...record };
  delete next.pin;
  return next;
}
