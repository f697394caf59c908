import type { RevisionStatusView } from '../http/admin/revision-schemas.ts';

type Status = Partial<RevisionStatusView>;

/** Whether there is more to say of a pool than that it serves its first revision. */
export function hasHistory({ revision = 1, candidate, pinned }: Status): boolean {
  return revision > 1 || candidate !== undefined || pinned === true;
}

/** Gives a table's cell, such as `3 (pinned, candidate 5)`. */
export function revisionCell({ revision, candidate, pinned }: Status): string {
  const marks = [...(pinned ? ['pinned'] : []), ...(candidate ? [`candidate ${candidate}`] : [])];
  return `${revision ?? '-'}${marks.length > 0 ? ` (${marks.join(', ')})` : ''}`;
}

/** Says what keeps a pool from serving its inputs, and what would change that. */
export function revisionNotes(pool: string, status: Status): string[] {
  const { revision, candidate, pinned, publish, canaries = [] } = status;
  const notes = pinned
    ? [
        `Pinned to revision ${revision ?? '-'}. To follow the inputs again, run "pilotlight pool unpin ${pool}".`,
      ]
    : [];
  if (candidate === undefined) return notes;

  const promote = `"pilotlight pool promote ${pool} ${candidate}"`;
  const promotesItself = publish === 'booted' && !pinned;
  const awaited =
    canaries.length > 0 ? 'its canaries to check in' : `"pilotlight pool try ${pool} MACHINE"`;
  notes.push(
    `Candidate ${candidate} waits for ${promotesItself ? `${awaited}, or for ` : ''}${promote}.`,
  );
  for (const { machine, tokenId, state } of canaries) {
    const detail = {
      waiting: 'has yet to fetch it',
      fetched: 'has fetched it',
      booted: 'has booted from it',
      overdue: `is overdue: it has fetched it and not checked in${promotesItself ? ', which holds the candidate back' : ''}`,
    }[state];
    notes.push(`Canary ${machine ?? `token ${tokenId ?? ''}`} ${detail}.`);
  }
  return notes;
}
