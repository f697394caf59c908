import type { Lab } from '../lab.ts';
import { idleMiB, memoryMiB } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure, reportBoots } from '../report.ts';

const NODES = 5000;

/** All nodes connect at once. */
export async function storm(lab: Lab): Promise<void> {
  const body = workerPayload();
  lab.write('pools/worker/a.ign', body);
  const server = await lab.launch('pools').listening();
  await server.until('worker');
  const order = { token: await server.token('worker'), body };
  const target = lab.target(server.urls.nodes);

  const began = performance.now();
  const boots = await Promise.all(Array.from({ length: NODES }, () => target.boot(order)));
  figure('Time to the last node', (performance.now() - began) / 1000, 's');
  reportBoots(boots);
  atMost(300, 'Peak RSS', memoryMiB(server.child, 'VmHWM'), 'MiB');
  figure('RSS when idle again', (await idleMiB(server.child))[0], 'MiB');
}
