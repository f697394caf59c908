import { gzipSync } from 'node:zlib';
import { startBareFastify, startNginx } from '../baselines.ts';
import type { Fixture } from '../fixture.ts';
import { costPerFetch } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

/** Compares the CPU per fetch with that of two servers that only send the same bytes. */
export async function cpu(fixture: Fixture): Promise<void> {
  const payload = workerPayload();
  fixture.write('pools/worker/a.ign', payload);
  const server = await fixture.launch('pools').listening();
  await server.until('worker');
  const token = await server.token('worker');
  const requests = {
    Plain: { token, path: '/ignition', body: payload },
    Gzipped: { token, path: '/ignition.gz', body: gzipSync(payload) },
  };
  for (const { path, body } of Object.values(requests)) fixture.write(`www${path}`, body);
  const servers = {
    Pilotlight: { child: server.child, target: fixture.target(server.urls.nodes) },
    nginx: await startNginx(fixture, requests.Plain),
    'bare Fastify': await startBareFastify(fixture, requests.Plain),
  };

  for (const [form, request] of Object.entries(requests)) {
    const costs = await costPerFetch(
      Object.values(servers).map((one) => ({ ...one, requestOf: () => request })),
    );
    figure(`${form}: body`, request.body.length / 1000, 'KB');
    for (const [index, name] of Object.keys(servers).entries()) {
      const { cpuMs, perSecond } = costs[index];
      figure(`${form}: CPU per fetch, ${name}`, cpuMs, 'ms', `${perSecond.toFixed(0)} fetches/s`);
    }
    const [ours, nginx, bare] = costs.map(({ cpuMs }) => cpuMs);
    atMost(1.5, `${form}: against nginx`, ours / nginx, '×');
    atMost(1.15, `${form}: against bare Fastify`, ours / bare, '×');
  }
}
