import { gzipSync } from 'node:zlib';
import type { Lab } from '../lab.ts';
import { costPerFetch } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';
import { startBareFastify, startNginx } from '../rivals.ts';

/** CPU for each fetch, beside two servers that do nothing but send the same bytes. */
export async function cpu(lab: Lab): Promise<void> {
  const payload = workerPayload();
  lab.write('pools/worker/a.ign', payload);
  const server = await lab.launch('pools').listening();
  await server.until('worker');
  const token = await server.token('worker');
  const orders = {
    Plain: { token, path: '/ignition', body: payload },
    Gzipped: { token, path: '/ignition.gz', body: gzipSync(payload) },
  };
  for (const { path, body } of Object.values(orders)) lab.write(`www${path}`, body);
  const servers = {
    Pilotlight: { child: server.child, target: lab.target(server.urls.nodes) },
    nginx: await startNginx(lab, orders.Plain),
    'bare Fastify': await startBareFastify(lab, orders.Plain),
  };

  for (const [form, order] of Object.entries(orders)) {
    const costs = await costPerFetch(
      Object.values(servers).map((one) => ({ ...one, orderOf: () => order })),
    );
    figure(`${form}: body`, order.body.length / 1000, 'KB');
    for (const [index, name] of Object.keys(servers).entries()) {
      const { cpuMs, perSecond } = costs[index];
      figure(`${form}: CPU per fetch, ${name}`, cpuMs, 'ms', `${perSecond.toFixed(0)} fetches/s`);
    }
    const [ours, nginx, bare] = costs.map(({ cpuMs }) => cpuMs);
    atMost(1.5, `${form}: against nginx`, ours / nginx, '×');
    atMost(1.15, `${form}: against bare Fastify`, ours / bare, '×');
  }
}
