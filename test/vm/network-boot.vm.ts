import { createReadStream, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, onTestFailed, onTestFinished, test, vi } from 'vitest';
import { saying } from '../support/configs.ts';
import { templateOf } from '../support/machines.ts';
import { programPath } from '../support/programs.ts';
import { newSite } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { buildGuest, SERVER_ADDRESS } from './guest.ts';
import { BOOT_ADDRESS, FROM_DISK, IMAGES_ADDRESS, MAC, startPxeGuest } from './pxe-guest.ts';

vi.setConfig({ testTimeout: 900_000 });

const BOOT_TEMPLATE = `#!ipxe
kernel http://${IMAGES_ADDRESS}/vmlinuz console=ttyS0 quiet panic=-1 platform=metal ignition.config.url={{.userDataUrl}}
initrd http://${IMAGES_ADDRESS}/initrd
boot
`;

test('iPXE provisions a machine in its window, and goes on to its disk otherwise', async () => {
  await programPath('qemu-system-x86_64');
  const site = newSite({
    'machines.csv': `name,pool,mac,rack\nw-1,worker,${MAC},r07\n`,
    'worker/base.ign': saying('from the pool'),
    'worker/rack.bu.tpl': templateOf('rack {{.rack}}'),
  });
  await buildGuest(site.dir);
  const images = await startUpstream((request, response) => {
    // The first download fails, so the entry script must start over.
    if (images.requests.length === 1) return void response.writeHead(404).end();
    const file = join(site.dir, basename(request.url ?? ''));
    createReadStream(file).pipe(response.writeHead(200, { 'content-length': statSync(file).size }));
  });
  const server = await site.serve(
    ...['--public-url', `https://${SERVER_ADDRESS}`],
    ...['--boot-addr', '127.0.0.1:0', '--boot-url', `http://${BOOT_ADDRESS}`],
  );
  await server.until('worker');
  const logged = (fields: object) =>
    expect(server.logs('boot request')).toContainEqual(expect.objectContaining(fields));

  async function boot(meanwhile?: () => Promise<void>) {
    const qemu = await startPxeGuest(site.dir, {
      [SERVER_ADDRESS]: server.urls.nodes,
      [BOOT_ADDRESS]: server.bootUrl,
      [IMAGES_ADDRESS]: images.url,
    });
    onTestFinished(() => qemu.kill());
    onTestFailed(() => console.error(qemu.output));
    await meanwhile?.();
    await qemu.exited;
    return qemu.output;
  }

  expect(await boot()).toContain(FROM_DISK);
  logged({ route: 'ipxe', machine: 'w-1', reason: 'no-window' });

  // The pool has no boot script at first, so iPXE must ask again.
  await site.cli('machine', 'allow', 'w-1', '--for', '1h');
  const installed = await boot(async () => {
    const statuses = () => server.logs('boot request').map(({ status }) => status);
    await expect.poll(statuses, { timeout: 300_000 }).toContain(503);
    site.write({ 'worker/boot.ipxe.tpl': BOOT_TEMPLATE });
  });
  expect(installed).toContain('trying again');
  expect(installed).toContain('guest provisioned: from the pool');
  expect(installed).toContain('guest is w-1, with rack r07');
  expect(installed).not.toContain(FROM_DISK);

  expect(await boot()).toContain(FROM_DISK);
  logged({ route: 'ipxe', machine: 'w-1', reason: 'window-taken' });
});
