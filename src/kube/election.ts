import { randomBytes } from 'node:crypto';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { pause } from '../base/wait.ts';
import type { KubeClient } from './client.ts';
import { Deadline } from './deadline.ts';
import { LeaseLock } from './lease-lock.ts';

export interface ElectionTiming {
  /** How long a Lease must stay unchanged before another may take it. */
  leaseMs: number;
  /** How long a term outlasts its last renewal. The rest of `leaseMs` is time to stop in. */
  termMs: number;
  renewMs: number;
  /** Between reads while another holds the Lease, and between tries after a failure. */
  retryMs: number;
}

const TIMING: ElectionTiming = { leaseMs: 15_000, termMs: 12_000, renewMs: 4000, retryMs: 1000 };
/** Shutdown waits for the release, and the Lease runs out by itself anyway. */
const RELEASE_TIMEOUT_MS = 2000;

export interface ElectionOptions {
  /** Of the Lease. */
  name: string;
  /** Starts `holderIdentity`. A random end keeps a restarted process from passing as the last. */
  identity: string;
  log: Logger;
  timing?: Partial<ElectionTiming>;
}

/**
 * Yields each time that this process takes the Lease, with a signal that aborts before another
 * can take it. The Lease is renewed until the caller asks for the next term or stops iterating,
 * even after `signal` has aborted, so the caller can clean up first.
 */
export async function* elect(
  client: KubeClient,
  { name, identity, log: parentLog, timing: overrides }: ElectionOptions,
  signal: AbortSignal,
): AsyncIterable<AbortSignal> {
  const timing = { ...TIMING, ...overrides };
  const holder = `${identity}_${randomBytes(4).toString('hex')}`;
  const log = parentLog.child({ lease: name, holder });
  const lock = new LeaseLock(client.resource('leases'), { name, holder, leaseMs: timing.leaseMs });

  while (await acquire(lock, timing, log, signal)) {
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
    // Gives the others their turn.
    await pause(timing.retryMs, signal);
  }
}

/** Resolves to false if `signal` aborts first. */
async function acquire(
  lock: LeaseLock,
  { retryMs }: ElectionTiming,
  log: Logger,
  signal: AbortSignal,
): Promise<boolean> {
  let failing = false;
  while (!signal.aborted) {
    try {
      if (await lock.tryAcquire(signal)) return true;
      failing = false;
    } catch (error) {
      if (error === signal.reason) break;
      if (!failing) log.warn({ cause: messageOf(error) }, 'cannot stand for the lease');
      failing = true;
    }
    await pause(retryMs, signal);
  }
  return false;
}

async function keepRenewing(
  lock: LeaseLock,
  term: Deadline,
  { termMs, renewMs, retryMs }: ElectionTiming,
  log: Logger,
  done: AbortSignal,
): Promise<void> {
  let failing = false;
  for (;;) {
    await pause(failing ? retryMs : renewMs, done);
    try {
      // Short enough that one dead connection leaves time for another try within the term.
      if (!(await lock.renew({ signal: done, timeoutMs: termMs / 3 }))) break;
      term.reset(lock.writtenAt + termMs - performance.now());
      failing = false;
    } catch (error) {
      if (done.aborted) return;
      if (!failing) log.warn({ cause: messageOf(error) }, 'cannot renew the lease');
      failing = true;
    }
  }
  term.end();
  log.warn('lost the lease');
}

async function release(lock: LeaseLock, log: Logger): Promise<void> {
  try {
    if (await lock.release({ timeoutMs: RELEASE_TIMEOUT_MS })) log.info('released the lease');
  } catch (error) {
    log.warn({ cause: messageOf(error) }, 'could not release the lease');
  }
}
