import * as z from 'zod';
import type { CollectionKind } from '../pools/collection.ts';
import { type Render, renderSchema } from '../pools/pool.ts';
import { templatesDigest } from '../pools/templates.ts';

const number = z.int().min(1);

const revisionSchema = z.strictObject({ number, render: renderSchema, hasServed: z.boolean() });

const canarySchema = z.strictObject({
  kind: z.enum(['machine', 'token']),
  /** The machine's name, or the node token's digest. */
  id: z.string(),
  /** A fetch before this time is no part of the trial. */
  since: z.number(),
});

const recordSchema = z
  .strictObject({
    poolUid: z.string(),
    /** The kept revisions, newest first. */
    revisions: z.array(revisionSchema),
    /** The highest number that was ever given, so that none is given twice. */
    lastNumber: number,
    /** The newest `renderedAt` that was ever recorded. */
    recordedUntil: z.number(),
    /** The revision that the pool's inputs last gave. */
    latest: number,
    /** The revision that ordinary nodes are to get. The leader puts it into the pool's record. */
    serving: number,
    /** The revisions that served before, most recent last. Each rollback goes back along these. */
    servedBefore: z.array(number),
    /** Present after a rollback. `withdrawn` was rolled back from, and so is no candidate. */
    pin: z.strictObject({ withdrawn: number.optional() }).optional(),
    /** It outlasts a promotion, so that no canary falls back until the pool's record has changed. */
    trial: z.strictObject({ revision: number, canaries: z.array(canarySchema) }).optional(),
  })
  .refine(({ revisions, latest, serving }) =>
    [latest, serving].every((wanted) => revisions.some((one) => one.number === wanted)),
  );

export type Revision = z.output<typeof revisionSchema>;

/** A machine or a node token that gets the candidate. */
export type Canary = z.output<typeof canarySchema>;

/** All that is known of one pool's revisions. It is keyed by the pool's name. */
export type RevisionRecord = z.output<typeof recordSchema>;

export const REVISIONS: CollectionKind<RevisionRecord> = {
  name: 'revisions',
  format: 1,
  schema: recordSchema,
};

/** A pool with no stored record has this one, so a pool that never changes costs no write. */
export function firstRecord(poolUid: string, render: Render): RevisionRecord {
  return {
    poolUid,
    revisions: [{ number: 1, render, hasServed: true }],
    lastNumber: 1,
    recordedUntil: render.renderedAt,
    latest: 1,
    serving: 1,
    servedBefore: [],
  };
}

export function revisionOf(
  record: RevisionRecord,
  wanted: number | undefined,
): Revision | undefined {
  return record.revisions.find((revision) => revision.number === wanted);
}

/** Whether every node would get the same from both renders, whatever their inputs were. */
export function isSameResult(a: Render, b: Render): boolean {
  return a.digest === b.digest && templatesDigest(a) === templatesDigest(b);
}

export function revisionWith(record: RevisionRecord, render: Render): Revision | undefined {
  return record.revisions.find((revision) => isSameResult(revision.render, render));
}

export function candidateOf({ latest, serving, pin }: RevisionRecord): number | undefined {
  return latest === serving || latest === pin?.withdrawn ? undefined : latest;
}

/** Returns those who try the candidate. */
export function canariesOf(record: RevisionRecord): Canary[] {
  const { trial } = record;
  return trial && trial.revision === candidateOf(record) ? trial.canaries : [];
}

/**
 * Whether the render in a pool's record is a result that the revisions do not account for, as when
 * a server without revisions has published it. `inputKey` is the render key of the pool's inputs.
 */
export function isUnrecorded(
  record: RevisionRecord,
  render: Render,
  inputKey: string | undefined,
): boolean {
  if (render.renderedAt > record.recordedUntil) return true;
  return render.key === inputKey && revisionOf(record, record.latest)?.render.key !== inputKey;
}
