import { setTimeout as sleep } from 'node:timers/promises';
import { filesIn } from '../../test/support/configs.ts';
import type { ServerProcess } from '../../test/support/server-process.ts';
import type { Fixture } from '../fixture.ts';
import { memoryMiB, processCpuSeconds, quantile } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const SIZES = [1000, 10_000];
const SETTLE_MS = 6000;
const EDIT_DEADLINE_MS = 120_000;

const templateOf = (word: string) => `variant: fcos
version: 1.4.0
storage:
  files:
    - path: /etc/address
      contents: { inline: "${word} {{ .ip }}" }
    - path: /etc/rack
      contents: { inline: "{{ .name }} is in rack {{ .rack }}" }
`;

function inventoryOf(machines: number): string {
  const rows = Array.from({ length: machines }, (_, n) => {
    const mac = (0x525400000000 + n).toString(16);
    return `w-${n},worker,${mac},10.0.${n >> 8}.${n & 255},${n % 40}\n`;
  });
  return `name,pool,mac,ip,rack\n${rows.join('')}`;
}

/** Edits a template, so that every machine is checked again, while a node fetches without a break. */
export async function inventory(fixture: Fixture): Promise<void> {
  const results = [];
  for (const machines of [1, ...SIZES]) results.push(await measure(fixture, machines));
  const [base, small, large] = results;
  for (const [index, { cpuMs, memory, slowestMs, medianMs }] of results.entries()) {
    const size = `${[1, ...SIZES][index]} machines`;
    figure(`CPU to check and publish, ${size}`, cpuMs, 'ms');
    figure(`Idle RSS, ${size}`, memory, 'MiB');
    figure(`Slowest fetch meanwhile, ${size}`, slowestMs, 'ms', `median ${medianMs.toFixed(1)} ms`);
  }
  atMost(10, 'CPU, one against the other', large.cpuMs / small.cpuMs, '×');
  figure('RSS for each further machine', ((large.memory - base.memory) * 1024) / SIZES[1], 'KiB');
  atMost(1000, `Slowest fetch, ${SIZES[1]} machines`, large.slowestMs, 'ms');
}

async function measure(fixture: Fixture, machines: number) {
  const folder = `pools-${machines}`;
  fixture.write(`${folder}/worker/a.ign`, workerPayload());
  fixture.write(`${folder}/worker/b.bu.tpl`, templateOf('first'));
  fixture.write(`${folder}/machines.csv`, inventoryOf(machines));
  const server = await fixture.launch(folder).listening();
  await server.until('worker');
  const { token } = (await server.api(`POST /machines/w-${machines - 1}/tokens`)).json;
  const shared = await server.token('worker');
  const edit = async (word: string) => {
    fixture.write(`${folder}/worker/b.bu.tpl`, templateOf(word));
    const deadline = performance.now() + EDIT_DEADLINE_MS;
    while (!addressIn(await fetched(server, token)).startsWith(word)) {
      if (performance.now() > deadline) throw new Error(`the ${word} template was not published`);
      await sleep(250);
    }
  };
  // The first edit waits out the checks of the start.
  await edit('second');
  await sleep(SETTLE_MS);

  const cpuBefore = processCpuSeconds(server.child);
  await edit('third');
  const cpuMs = Math.round((processCpuSeconds(server.child) - cpuBefore) * 1000);
  await sleep(SETTLE_MS * 3);
  const memory = memoryMiB(server.child, 'VmRSS');

  // This round also reads a changed inventory, which is the most work for the serving thread.
  fixture.write(`${folder}/machines.csv`, inventoryOf(machines).replaceAll('10.0.', '10.1.'));
  const progress = { done: false };
  const edited = edit('fourth').finally(() => (progress.done = true));
  const times = [];
  for (; !progress.done; await sleep(20)) {
    const began = performance.now();
    await fetched(server, shared);
    times.push(performance.now() - began);
  }
  await edited;
  await server.stop();
  return { cpuMs, memory, slowestMs: Math.max(...times), medianMs: quantile(times) };
}

function addressIn(payload: string): string {
  const { files } = (JSON.parse(payload) as { storage: { files: { path: string }[] } }).storage;
  const own = files.filter(({ path }) => path === '/etc/address');
  return filesIn(JSON.stringify({ storage: { files: own } }))['/etc/address'];
}

async function fetched(server: ServerProcess, token: string): Promise<string> {
  const { status, text } = await server.fetch(token);
  if (status !== 200) throw new Error(`a fetch got ${status}: ${text}`);
  return text;
}
