import type { Spec } from '../ignition/spec.ts';
import type { Source } from './source.ts';
import type { Keyring } from './token-records.ts';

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

export interface Failure {
  /** The render key that failed. The failure says nothing about any other input. */
  key: string;
  code: FailureCode;
  stage: string;
  message: string;
}

/** A pointer from a render key to the payload that it gave. */
export interface Render {
  key: string;
  /** SHA-256 of the payload, in hex. */
  digest: string;
  bytes: number;
  spec: Spec;
  hasKernelArguments: boolean;
  renderedAt: number;
  warnings: string[];
}

/** The part of a pool that Pilotlight writes. All times here are milliseconds since the epoch. */
export interface PoolRecord {
  keyring: Keyring;
  /** The last good render. Read it with `latestRender`, `servedRender` or `payloadsToKeep`. */
  render?: Render | undefined;
  failure?: Failure | undefined;
  /** Any replica sets this to a new id to ask for a render although no input has changed. */
  renderRequest?: string | undefined;
  /** The last `renderRequest` that a render answered. */
  renderAnswer?: string | undefined;
}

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
