import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Child } from '../../test/support/child.ts';
import type { Fixture } from '../fixture.ts';
import { memoryMiB, quantile } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure, reportBoots } from '../report.ts';

const NODES = 5000;
/** This is longer than the server holds a request, so that every node has to retry. */
const WARMING_MS = 16_000;

/** Nodes wait on a pool whose upstream answers only when told to. */
export async function waiting(fixture: Fixture): Promise<void> {
  const body = workerPayload();
  const upstream = await startHeldUpstream(fixture, body);
  fixture.write('pools/worker/pool.yaml', `url: ${upstream.url}/config/worker\n`);
  const server = await fixture.launch('pools').listening();
  const request = { token: await server.token('worker'), body };
  const target = fixture.target(server.urls.nodes);
  const prober = fileURLToPath(new URL('prober.js', import.meta.url));
  const probes = new Child([process.execPath, prober, `${server.urls.metrics}/healthz`]);
  fixture.whenDone(() => probes.kill());

  const servedAt: number[] = [];
  const boot = () => target.boot(request).finally(() => servedAt.push(performance.now()));
  const boots = Promise.all(Array.from({ length: NODES }, boot));
  await sleep(WARMING_MS);
  const held = await server.metric('ign_server_held_requests');
  const whileWaiting = probes.output;
  const releasedAt = performance.now();
  upstream.release();
  reportBoots(await boots);
  if (!probes.running) throw new Error(`a probe failed:\n${probes.lastLines}`);

  const p99 = (lines: string) => quantile(lines.trim().split('\n').map(Number), 0.99);
  figure('Held when the upstream answered', held);
  figure('From then to the first whole payload', (servedAt[0] - releasedAt) / 1000, 's');
  figure('From then to as many as were held', (servedAt[held - 1] - releasedAt) / 1000, 's');
  atMost(100, '/healthz p99, while they wait', p99(whileWaiting), 'ms');
  figure('/healthz p99, while they download', p99(probes.output.slice(whileWaiting.length)), 'ms');
  figure('Peak RSS', memoryMiB(server.child, 'VmHWM'), 'MiB');
}

async function startHeldUpstream(fixture: Fixture, body: Buffer) {
  const released = new AbortController();
  const release = once(released.signal, 'abort');
  const server = createServer((_request, response) => void release.then(() => response.end(body)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  fixture.whenDone(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return { url: `http://127.0.0.1:${port}`, release: () => released.abort() };
}
