import { overlayPayload } from '../../src/ignition/overlay/merge.ts';
import { inParallel } from '../client.ts';
import type { Fixture } from '../fixture.ts';
import { costPerFetch, memoryMiB } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { figure } from '../report.ts';

const NODES = 1000;

/** Each node has a token with a host name, and so a body of its own. */
export async function hostnames(fixture: Fixture): Promise<void> {
  const payload = workerPayload();
  fixture.write('pools/worker/a.ign', payload);
  const server = await fixture.launch('pools').listening();
  await server.until('worker');

  const tokens: string[] = [];
  const began = performance.now();
  await inParallel(NODES, 16, async (node) => {
    const options = { hostname: `node-${node}` };
    const { status, json, text } = await server.api('POST /pools/worker/tokens', options);
    if (status !== 201) throw new Error(`no node token: ${text}`);
    tokens[node] = json.token;
  });
  figure(`Time to make ${NODES} tokens`, (performance.now() - began) / 1000, 's');

  const sample = Buffer.from(overlayPayload(payload, { hostname: 'sample' }).payload ?? []);
  const requests = tokens.map((token, node) => ({
    token,
    body: Buffer.from(sample.toString().replace('data:,sample', `data:,node-${node}`)),
  }));
  const target = fixture.target(server.urls.nodes);
  const [{ cpuMs, perSecond }] = await costPerFetch([
    { child: server.child, target, requestOf: (index) => requests[index % NODES] },
  ]);
  figure('CPU per fetch', cpuMs, 'ms', `${perSecond.toFixed(0)} fetches/s`);
  figure('Peak RSS', memoryMiB(server.child, 'VmHWM'), 'MiB');
}
