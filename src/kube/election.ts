import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { retry, type RetryPolicy } from '../base/retry.ts';
import { pause } from '../base/wait.ts';
import type { KubeClient } from './client.ts';
import { Deadline } from './deadline.ts';
import { LeaseLock } from './lease-lock.ts';

export interface ElectionTiming {
  /** How long a Lease must stay unchanged before another candidate may take it. */
  leaseMs: number;
  /** How long a leader leads after its last renewal. It has the rest of `leaseMs` to stop. */
  termMs: number;
  renewMs: number;
  /** The wait between reads of a Lease that is taken, and between tries after a failure. */
  retryMs: number;
}

export const DEFAULT_LEASE_MS = 15_000;
/** Shutdown waits for the release, and the Lease expires by itself anyway. */
const RELEASE_TIMEOUT_MS = 2000;

export interface ElectionOptions {
  /** The name of the Lease. */
  name: string;
  /** The prefix of `holderIdentity`. A random suffix tells a restarted process from the old one. */
  identity: string;
  log: Logger;
  timing?: Partial<ElectionTiming>;
  /** Watches a Lease that is taken, in place of polling it. This needs `list` and `watch`. */
  watch?: boolean;
}

/** Replicas may differ in this, because each obeys the duration that the holder wrote. */
export function timingFor(leaseMs: number): ElectionTiming {
  return { leaseMs, termMs: (leaseMs * 4) / 5, renewMs: (leaseMs * 4) / 15, retryMs: 1000 };
}

/**
 * Yields each time that this process takes the Lease, with a signal that aborts before another
 * process can take it. The Lease is renewed until the caller asks for the next term or stops
 * iterating, even after `signal` has aborted, so the caller can clean up first.
 */
export async function* elect(
  client: KubeClient,
  { name, identity, log: parentLog, timing: overrides, watch = false }: ElectionOptions,
  signal: AbortSignal,
): AsyncIterable<AbortSignal> {
  const timing = { ...timingFor(DEFAULT_LEASE_MS), ...overrides };
  const holder = `${identity}_${randomBytes(4).toString('hex')}`;
  const log = parentLog.child({ lease: name, holder });
  const lock = new LeaseLock(client.resource('leases'), { name, holder, leaseMs: timing.leaseMs });

  while (await acquire(lock, { ...timing, watch }, log, signal)) {
    const term = new Deadline(lock.writtenAt + timing.termMs - performance.now(), signal);
    const done = new AbortController();
    const renewing = keepRenewing(lock, term, timing, log, done.signal);
    log.info('took the lease');
    try {
      if (!term.signal.aborted) yield term.signal;
    } finally {
      term.end();
      done.abort();
      await renewing;
      await release(lock, log);
    }
    // The pause lets another candidate take the Lease first.
    await pause(timing.retryMs, signal);
  }
}

/** Resolves to false if `signal` aborts first. */
async function acquire(
  lock: LeaseLock,
  { retryMs, watch }: ElectionTiming & { watch: boolean },
  log: Logger,
  signal: AbortSignal,
): Promise<boolean> {
  const policy = retryPolicy(retryMs, log, 'cannot stand for the lease');
  const acquired = new AbortController();
  const informer = watch ? lock.informer(log) : undefined;
  // Without the watch, the loop below polls.
  informer?.start(acquired.signal).catch(() => undefined);
  const shouldWait = (): boolean => Boolean(informer?.connected) && lock.taken && !signal.aborted;
  try {
    while (!signal.aborted) {
      if (await retry(() => lock.tryAcquire(signal), policy, signal)) return true;
      await pause(retryMs, signal);
      while (shouldWait()) await pause(retryMs, signal);
    }
    return false;
  } finally {
    acquired.abort();
  }
}

async function keepRenewing(
  lock: LeaseLock,
  term: Deadline,
  { termMs, renewMs, retryMs }: ElectionTiming,
  log: Logger,
  done: AbortSignal,
): Promise<void> {
  const policy = retryPolicy(retryMs, log, 'cannot renew the lease');
  // The timeout is short enough that one dead connection leaves time for another try in the term.
  const renew = () => lock.renew({ signal: done, timeoutMs: termMs / 3 });
  await pause(renewMs, done);
  while (await retry(renew, policy, done)) {
    term.reset(lock.writtenAt + termMs - performance.now());
    await pause(renewMs, done);
  }
  if (done.aborted) return;
  term.end();
  log.warn('lost the lease');
}

function retryPolicy(maxDelayMs: number, log: Logger, message: string): RetryPolicy {
  return { maxDelayMs, onFirstFailure: (error) => log.warn({ cause: messageOf(error) }, message) };
}

async function release(lock: LeaseLock, log: Logger): Promise<void> {
  try {
    if (await lock.release({ timeoutMs: RELEASE_TIMEOUT_MS })) log.info('released the lease');
  } catch (error) {
    log.warn({ cause: messageOf(error) }, 'could not release the lease');
  }
}
