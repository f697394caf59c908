import type { Fixture } from '../fixture.ts';
import { idleMiB, memoryMiB } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure, reportBoots } from '../report.ts';

const NODES = 5000;

/** All nodes connect at once. */
export async function storm(fixture: Fixture): Promise<void> {
  const body = workerPayload();
  fixture.write('pools/worker/a.ign', body);
  const server = await fixture.launch('pools').listening();
  await server.until('worker');
  const request = { token: await server.token('worker'), body };
  const target = fixture.target(server.urls.nodes);

  const began = performance.now();
  const boots = await Promise.all(Array.from({ length: NODES }, () => target.boot(request)));
  figure('Time to the last node', (performance.now() - began) / 1000, 's');
  reportBoots(boots);
  atMost(300, 'Peak RSS', memoryMiB(server.child, 'VmHWM'), 'MiB');
  figure('RSS when idle again', (await idleMiB(server.child))[0], 'MiB');
}
