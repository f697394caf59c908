import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from '../test/support/child.ts';
import { freePort } from '../test/support/ports.ts';
import type { FetchRequest, Target } from './client.ts';
import type { Fixture } from './fixture.ts';

const ROUNDS = 9;
const FETCHES_PER_ROUND = 1000;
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
  /** Unlike the median, this includes work that only some rounds have. */
  meanCpuMs: number;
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

/** Loads the servers in alternating rounds, and returns medians. The first round is a warm-up. */
export async function costPerFetch(candidates: Candidate[], roundCount = ROUNDS): Promise<Cost[]> {
  const rounds = candidates.map((): Omit<Cost, 'meanCpuMs'>[] => []);
  for (let round = 0; round <= roundCount; round++) {
    for (const [index, { child, target, requestOf }] of candidates.entries()) {
      const [cpuBefore, began] = [cpuMs(child), performance.now()];
      await target.fetchMany(FETCHES_PER_ROUND, (at) => requestOf(round * FETCHES_PER_ROUND + at));
      const perSecond = (FETCHES_PER_ROUND * 1000) / (performance.now() - began);
      // The server is still closing connections.
      await sleep(100);
      const cost = { cpuMs: (cpuMs(child) - cpuBefore) / FETCHES_PER_ROUND, perSecond };
      if (round > 0) rounds[index].push(cost);
    }
  }
  return rounds.map((costs) => ({
    cpuMs: quantile(costs.map((cost) => cost.cpuMs)),
    meanCpuMs: costs.reduce((sum, cost) => sum + cost.cpuMs, 0) / costs.length,
    perSecond: quantile(costs.map((cost) => cost.perSecond)),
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
