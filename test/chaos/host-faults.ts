// Faults of the machine that a replica runs on. They share the lane of the restarts, because a
// new process starts with a right clock and a log that is read.
import { Pool as Connections } from 'undici';
import { HOUR_MS } from '../support/clock.ts';
import { newNodeToken } from './admin.ts';
import { AHEAD_MS, BEHIND_MS } from './clock-offsets.ts';
import { bootSome } from './faults.ts';
import { nodeOf } from './pools.ts';
import type { Replica } from './replica.ts';
import type { Run } from './run.ts';
import type { Fault } from './target.ts';

/** This is more of a child's output than the kernel and this process can buffer. */
const FULL_PIPE_BYTES = 300_000;

/** Nodes whose token seems to have expired wait, and boot once the clock is right. */
export const clockAhead: Fault = (run, random) =>
  run.exclusive.runExclusive('clock', () => setClocksAhead(run, random));

const setClocksAhead: Fault = async (run, random) => {
  const { replicas } = run.target;
  const node = await newNodeToken(run, run.steady, { ttlSeconds: 7 * 86_400 });
  const waits = () =>
    replicas
      .flatMap(({ server }) => server.logs('request'))
      .filter(({ reason }) => reason === 'clock-in-doubt').length;
  await setClocks(run, AHEAD_MS);
  const before = waits();
  let ended = false;
  const booted = bootSome(run, node, random).finally(() => (ended = true));
  // The new token makes the leader look for ended ones while its clock is wrong.
  await newNodeToken(run, run.steady);
  await run.until('a node to wait', () => ended || waits() > before);
  await setClocks(run, 0);
  await booted;
  return waits() > before;
};

/** A new pool is rendered, and its nodes boot, while the clock is an hour behind. */
export const clockBehind: Fault = async (run, random) => {
  await setClocks(run, BEHIND_MS);
  const pool = await run.pools.add(`behind-${run.pools.all.size}`);
  await bootSome(run, nodeOf(pool), random);
  await setClocks(run, 0);
  return true;
};

/** Nobody reads a replica's output while requests fill the pipe and nodes boot. */
export const blockLog: Fault = async (run, random) => {
  const { server } = random.pick(run.target.replicas);
  const resume = server.child.pauseOutput();
  const before = server.child.output.length;
  // Each of these requests is refused at once, with a log line of over 250 bytes.
  const headers = { 'user-agent': 'x'.repeat(120) };
  const client = new Connections(server.urls.nodes, {
    connect: { ca: server.ca },
    connections: 20,
  });
  const refused = async () => {
    const { body } = await client.request({ method: 'GET', path: '/ignition', headers });
    return body.text();
  };
  await Promise.all(
    Array.from({ length: FULL_PIPE_BYTES / 250 }, () => run.until('a refusal', refused)),
  );
  await client.close();
  await bootSome(run, nodeOf(run.steady), random);
  const wasBlocked = server.child.output.length === before;
  resume();
  await run.until('the log', () => server.child.output.length > before + FULL_PIPE_BYTES);
  return wasBlocked;
};

async function setClocks(run: Run, offsetMs: number): Promise<void> {
  const isSet = async ({ server }: Replica) => {
    // A request without a token leaves a log line, which shows the server's time.
    await server.fetch();
    const { time } = server.logs('request').at(-1);
    return Math.abs(Date.parse(`${time}`) - Date.now() - offsetMs) < HOUR_MS / 2;
  };
  for (const { clock } of run.target.replicas) clock.set(offsetMs);
  for (const replica of run.target.replicas) await run.until('a clock', () => isSet(replica));
}
