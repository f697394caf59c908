// A change to a schema here is a new format: see `RECORD_FORMATS`.
import * as z from 'zod';
import { DIGEST } from '../base/digest.ts';
import { SPECS } from '../ignition/spec.ts';
import type { Source } from './source.ts';
import { keyringSchema } from './token-records.ts';

export const POOL_STATES = ['warming', 'ready', 'stale', 'failed', 'missing'] as const;
export type PoolState = (typeof POOL_STATES)[number];

export const FAILURE_CODES = [
  'InvalidConfig',
  'InvalidPayload',
  'InputMissing',
  'InputPending',
  'Unreachable',
  'ImagePullDenied',
  'ImagePullFailed',
  'Unschedulable',
  'PodLost',
  'StepFailed',
  'Timeout',
] as const;
export type FailureCode = (typeof FAILURE_CODES)[number];

const failureSchema = z.strictObject({
  /** The render key that failed. The failure says nothing about any other input. */
  key: z.string(),
  code: z.enum(FAILURE_CODES),
  stage: z.string(),
  message: z.string(),
});
export type Failure = z.output<typeof failureSchema>;

/** Revisions store renders too, so a change here is a new format of them as well. */
export const renderSchema = z.strictObject({
  key: z.string(),
  /** SHA-256 of the payload, in hex. */
  digest: z.string().regex(DIGEST),
  bytes: z.number(),
  spec: z.enum(SPECS),
  hasKernelArguments: z.boolean(),
  renderedAt: z.number(),
  warnings: z.array(z.string()),
});
/** A pointer from a render key to the payload that it gave. */
export type Render = z.output<typeof renderSchema>;

export const poolRecordSchema = z.strictObject({
  keyring: keyringSchema,
  /** The last good render. Read it with `latestRender`, `servedRender` or `payloadsToKeep`. */
  render: renderSchema.optional(),
  failure: failureSchema.optional(),
  /** Any replica sets this to a new id to ask for a render although no input has changed. */
  renderRequest: z.string().optional(),
  /** The last `renderRequest` that a render answered. */
  renderAnswer: z.string().optional(),
});
/** The part of a pool that Pilotlight writes. All times here are milliseconds since the epoch. */
export type PoolRecord = z.output<typeof poolRecordSchema>;

/** An immutable snapshot of a pool: every change gives a new object. */
export interface Pool extends PoolRecord {
  name: string;
  /** Tells this pool from an earlier one of the same name. */
  uid: string;
  source: Source;
  /** When the pool's tokens stop working and the pool is deleted. */
  expiresAt?: number | undefined;
  /** Whether HyperShift rewrites the pool's user data, so that its token can rotate on schedule. */
  managed?: boolean;
  /** The HyperShift NodePool that the pool belongs to, as `namespace/name`. */
  nodePool?: string | undefined;
  /** The pool's own period of rotation, where 0 is never. It wins over the server's. */
  rotateEveryMs?: number | undefined;
  /** The Secret in which Pilotlight keeps the pool's user data current. */
  userDataSecret?: string | undefined;
  /** Stays set while the IgnitionPool object is missing, or has not been read yet. */
  isIgnitionPool?: true;
  /** Why the pool has no current token and none should be minted for it. */
  tokenProblem?: string | undefined;
}

/** Returns the newest good render, which is the one to compare with the pool's inputs. */
export function latestRender(pool: PoolRecord): Render | undefined {
  return pool.render;
}

/** Returns the render that the pool's nodes get. */
export function servedRender(pool: PoolRecord | undefined): Render | undefined {
  return pool?.render;
}

/** Returns the digests of the payloads that garbage collection must keep for the pool. */
export function payloadsToKeep(pool: PoolRecord | undefined): string[] {
  return pool?.render ? [pool.render.digest] : [];
}

/** Returns the id of the render request that no render has answered yet. */
export function pendingRequest(pool: PoolRecord): string | undefined {
  return pool.renderRequest === pool.renderAnswer ? undefined : pool.renderRequest;
}
