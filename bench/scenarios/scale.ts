import { type FetchRequest, inParallel } from '../client.ts';
import type { Fixture } from '../fixture.ts';
import { costPerFetch, idleMiB, startUpMs } from '../measure.ts';
import { payloadOf } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const SIZES = [100, 1000];
const TOKENS_PER_POOL = 10;

/** Compares a server with one ten times as large. Tiny payloads cannot hide a slow look-up. */
export async function scale(fixture: Fixture): Promise<void> {
  const candidates = [];
  const starts = [];
  for (const pools of SIZES) {
    const folder = `pools-${pools}`;
    const requests = await fill(fixture, folder, pools);
    starts.push(await startUpMs(fixture, requests[0], folder));
    const { child, urls } = await fixture.launch(folder).listening();
    const requestOf = (index: number) => requests[index % requests.length];
    candidates.push({ child, target: fixture.target(urls.nodes), requestOf });
  }
  const memory = await idleMiB(...candidates.map(({ child }) => child));
  const cpu = (await costPerFetch(candidates)).map(({ cpuMs }) => cpuMs);

  compare('CPU per fetch', cpu, 'ms', 1.1);
  compare('Start to first 200', starts, 'ms', 10);
  compare('Idle RSS', memory, 'MiB', 10);
}

function compare(name: string, values: number[], unit: string, limit: number) {
  for (const [index, pools] of SIZES.entries()) {
    figure(`${name}, ${pools} pools, ${pools * TOKENS_PER_POOL} tokens`, values[index], unit);
  }
  atMost(limit, `${name}, one against the other`, values[1] / values[0], '×');
}

/** Renders every pool into a state directory, and returns a request for each node token. */
async function fill(fixture: Fixture, folder: string, pools: number): Promise<FetchRequest[]> {
  const bodies = Array.from({ length: pools }, (_, pool) => payloadOf({ '/etc/pool': `${pool}` }));
  for (const [pool, body] of bodies.entries()) fixture.write(`${folder}/p${pool}/a.ign`, body);
  const server = await fixture.launch(folder).listening();
  await inParallel(pools, 1, (pool) => server.until(`p${pool}`));
  const requests: FetchRequest[] = [];
  await inParallel(pools * TOKENS_PER_POOL, 16, async (index) => {
    const pool = index % pools;
    const { status, json, text } = await server.api(`POST /pools/p${pool}/tokens`, {});
    if (status !== 201) throw new Error(`no node token: ${text}`);
    requests.push({ token: json.token, body: bodies[pool] });
  });
  await server.stop();
  return requests;
}
