import type { ServerResponse } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { saying } from '../support/configs.ts';
import { programPath } from '../support/programs.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { waitUntil } from '../support/wait-until.ts';
import { buildGuest, SERVER_ADDRESS, startGuest } from './guest.ts';

vi.setConfig({ testTimeout: 900_000 });

test('a virtual machine waits for a warming pool, and then writes its file', async () => {
  await programPath('qemu-system-x86_64');
  const renders: ServerResponse[] = [];
  const upstream = await startUpstream((_request, response) => renders.push(response));
  const site = newSite({ 'worker/pool.yaml': poolAt(upstream.url) });
  await buildGuest(site.dir);
  const server = await site.serve('--public-url', `https://${SERVER_ADDRESS}`);
  const { stdout: userData } = await site.cli('user-data', 'worker');

  const qemu = await startGuest(site.dir, userData, new URL(server.urls.nodes).port);
  onTestFinished(() => qemu.kill());
  const hasRetried = async () => /Service Unavailable[^]*attempt #\d/.test(qemu.output);
  await waitUntil('the guest to try again after a 503', hasRetried, { qemu });
  expect((await server.pool('worker')).state).toBe('warming');

  for (const response of renders) response.end(saying('warmed up'));
  await waitUntil('the guest to power off', async () => !qemu.running);
  expect(qemu.output).toContain('guest provisioned: warmed up');
  const requests = () => server.logs('request').map(({ status, reason }) => [status, reason]);
  await expect.poll(requests).toContainEqual([200, undefined]);
  expect(requests()).toContainEqual([503, 'warming']);
});
