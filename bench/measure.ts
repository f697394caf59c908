import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from '../test/support/child.ts';
import { freePort } from '../test/support/ports.ts';
import type { FetchRequest, Target } from './client.ts';
import type { Fixture } from './fixture.ts';

/** Rounds are short, so that a change in the host's speed reaches every server alike. */
const FETCHES_PER_ROUND = 400;
const WARM_UP_ROUNDS = 5;
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 15);
const STARTS = 5;
const START_DEADLINE_MS = 60_000;

/** A server under load. */
export interface Candidate {
  child: Child;
  target: Target;
  requestOf: (index: number) => FetchRequest;
}

export interface Cost {
  cpuMs: number;
  perSecond: number;
}

/** The CPU time of a process's present threads, in the kernel too. */
export function cpuMs({ pid }: Child): number {
  const nanoseconds = readdirSync(`/proc/${pid}/task`).map((thread) =>
    parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8')),
  );
  return nanoseconds.reduce((sum, time) => sum + time) / 1e6;
}

/** The CPU time of a process, with that of its threads that have ended. It is exact to 10 ms. */
export function processCpuSeconds({ pid }: Child): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

/** `VmRSS` is resident memory now, and `VmHWM` its peak. */
export function memoryMiB({ pid }: Child, field: 'VmRSS' | 'VmHWM'): number {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  return parseInt(status.split(`${field}:`)[1]) / 1024;
}

/** Measures resident memory after the servers have idled long enough to end their threads. */
export async function idleMiB(...children: Child[]): Promise<number[]> {
  await sleep(20_000);
  return children.map((child) => memoryMiB(child, 'VmRSS'));
}

/** Waits until a server has used next to no CPU for a while. */
export async function untilIdle(child: Child): Promise<void> {
  for (let before = -1; processCpuSeconds(child) - before > 0.02; await sleep(1500)) {
    before = processCpuSeconds(child);
  }
}

/**
 * Loads the servers in alternating rounds, after a warm-up. All of a server's CPU time counts, also
 * what it spends between its rounds on garbage collection and on writing the node history.
 */
export async function costPerFetch(candidates: Candidate[], roundCount = ROUNDS): Promise<Cost[]> {
  const totals = candidates.map(() => ({ cpuSeconds: 0, wallMs: 0 }));
  const lastRead = new Map<Child, number>();
  for (let round = 0; round < WARM_UP_ROUNDS + roundCount; round++) {
    for (const [index, { child, target, requestOf }] of candidates.entries()) {
      const began = performance.now();
      await target.fetchMany(FETCHES_PER_ROUND, (at) => requestOf(round * FETCHES_PER_ROUND + at));
      const wallMs = performance.now() - began;
      // The server is still closing connections.
      await sleep(30);
      const cpuSeconds = processCpuSeconds(child);
      if (round >= WARM_UP_ROUNDS) {
        totals[index].cpuSeconds += cpuSeconds - (lastRead.get(child) ?? 0);
        totals[index].wallMs += wallMs;
      }
      lastRead.set(child, cpuSeconds);
    }
  }
  const fetches = roundCount * FETCHES_PER_ROUND;
  return totals.map(({ cpuSeconds, wallMs }) => ({
    cpuMs: (cpuSeconds * 1000) / fetches,
    perSecond: (fetches * 1000) / wallMs,
  }));
}

/** The median time from the start of a process on a filled store to its first whole payload. */
export async function startUpMs(
  fixture: Fixture,
  request: FetchRequest,
  ...[store, env]: Parameters<Fixture['launch']>
): Promise<number> {
  const address = `127.0.0.1:${await freePort()}`;
  const target = fixture.target(`https://${address}`);
  const times = [];
  while (times.length < STARTS) {
    const began = performance.now();
    const server = fixture.launch(store, { ...env, PILOTLIGHT_ADDR: address });
    for (let result; (result = await target.fetch(request)) !== 'served'; await sleep(10)) {
      if (result === 'retry' && performance.now() - began < START_DEADLINE_MS) continue;
      throw new Error(`the first fetch ended as "${result}":\n${server.child.lastLines}`);
    }
    times.push(performance.now() - began);
    await server.stop();
  }
  return quantile(times);
}

/** Returns the median unless another quantile is given. */
export function quantile(values: number[], share = 0.5): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
}
