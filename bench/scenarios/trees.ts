import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Child } from '../../test/support/child.ts';
import type { Fixture } from '../fixture.ts';
import { processCpuSeconds, quantile } from '../measure.ts';
import { atMost, figure } from '../report.ts';

const SIZES = [1000, 10_000];
const FILES_PER_FOLDER = 100;
const EDITS = 3;
const POLL_MS = 100;
const DEADLINE_MS = 120_000;
const BUTANE = 'variant: fcos\nversion: 1.4.0\nstorage:\n  trees: [{ local: tree, path: /opt }]\n';

/** Edits one file of a Butane tree, and times the way to the new payload. */
export async function trees(fixture: Fixture): Promise<void> {
  const results = [];
  for (const files of SIZES) {
    const result = await measure(fixture, files);
    figure(`Edit to new payload, ${files} files`, result.seconds, 's');
    figure(`CPU for that, ${files} files`, result.cpuSeconds, 's');
    atMost(100, `/healthz p99 meanwhile, ${files} files`, quantile(result.probes, 0.99), 'ms');
    figure(`/healthz at worst, ${files} files`, quantile(result.probes, 1), 'ms');
    results.push(result);
  }
  const [small, large] = results;
  atMost(10, 'Time, one against the other', large.seconds / small.seconds, '×');
  atMost(10, 'CPU, one against the other', large.cpuSeconds / small.cpuSeconds, '×');
}

async function measure(fixture: Fixture, files: number) {
  const pool = `pools-${files}/worker`;
  fixture.write(`${pool}/a.bu`, BUTANE);
  for (let file = 0; file < files; file++) {
    const folder = Math.floor(file / FILES_PER_FOLDER);
    fixture.write(`${pool}/tree/${folder}/${file}.conf`, `setting = ${file}\n`.repeat(16));
  }
  const server = await fixture.launch(`pools-${files}`).listening();
  let { digest } = (await server.until('worker')).payload;
  const prober = fileURLToPath(new URL('prober.js', import.meta.url));
  const probes = new Child([process.execPath, prober, `${server.urls.metrics}/healthz`]);
  fixture.whenDone(() => probes.kill());
  await sleep(1000);
  const warmUp = probes.output.length;

  const [seconds, cpuSeconds]: number[][] = [[], []];
  for (let edit = 0; edit < EDITS; edit++) {
    const [before, began, cpuBefore] = [digest, performance.now(), processCpuSeconds(server.child)];
    fixture.write(`${pool}/tree/0/0.conf`, `edit = ${edit}\n`);
    while ((digest = (await server.pool('worker')).payload.digest) === before) {
      if (performance.now() - began > DEADLINE_MS) throw new Error('the edit was never served');
      await sleep(POLL_MS);
    }
    seconds.push((performance.now() - began) / 1000);
    cpuSeconds.push(processCpuSeconds(server.child) - cpuBefore);
  }
  if (!probes.running) throw new Error(`a probe failed:\n${probes.lastLines}`);
  const probeMs = probes.output.slice(warmUp).trim().split('\n').map(Number);
  await probes.kill();
  await server.stop();
  return { seconds: quantile(seconds), cpuSeconds: quantile(cpuSeconds), probes: probeMs };
}
