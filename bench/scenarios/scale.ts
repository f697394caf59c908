import { inParallel, type Order } from '../client.ts';
import type { Lab } from '../lab.ts';
import { costPerFetch, idleMiB, startUpMs } from '../measure.ts';
import { payloadOf } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const SIZES = [100, 1000];
const TOKENS_PER_POOL = 10;

/** Ten times the pools and tokens. The payloads are tiny, so that no body hides a slow look-up. */
export async function scale(lab: Lab): Promise<void> {
  const contenders = [];
  const starts = [];
  for (const pools of SIZES) {
    const folder = `pools-${pools}`;
    const orders = await fill(lab, folder, pools);
    starts.push(await startUpMs(lab, orders[0], folder));
    const { child, urls } = await lab.launch(folder).listening();
    const orderOf = (index: number) => orders[index % orders.length];
    contenders.push({ child, target: lab.target(urls.nodes), orderOf });
  }
  const memory = await idleMiB(...contenders.map(({ child }) => child));
  const cpu = (await costPerFetch(contenders)).map(({ cpuMs }) => cpuMs);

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

/** Leaves a state directory with every pool rendered, and gives an order for each node token. */
async function fill(lab: Lab, folder: string, pools: number): Promise<Order[]> {
  const bodies = Array.from({ length: pools }, (_, pool) => payloadOf({ '/etc/pool': `${pool}` }));
  for (const [pool, body] of bodies.entries()) lab.write(`${folder}/p${pool}/a.ign`, body);
  const server = await lab.launch(folder).listening();
  await inParallel(pools, 1, (pool) => server.until(`p${pool}`));
  const orders: Order[] = [];
  await inParallel(pools * TOKENS_PER_POOL, 16, async (index) => {
    const pool = index % pools;
    const { status, json, text } = await server.api(`POST /pools/p${pool}/tokens`, {});
    if (status !== 201) throw new Error(`no node token: ${text}`);
    orders.push({ token: json.token, body: bodies[pool] });
  });
  await server.stop();
  return orders;
}
