import { chmod, cp, readdir, readFile, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { Child, run } from '../support/child.ts';
import { fetchPackage } from '../support/packages.ts';
import { programPath, programPaths } from '../support/programs.ts';
import { writeFiles } from '../support/scratch.ts';

/** The one address that the guest can reach. */
export const SERVER_ADDRESS = '10.0.2.100:8443';

/** The kernel modules to load, each after its dependencies. */
const MODULES = [
  ...['virtio_ring', 'virtio', 'virtio_pci_legacy_dev', 'virtio_pci_modern_dev', 'virtio_pci'],
  ...['failover', 'net_failover', 'virtio_net', 'qemu_fw_cfg'],
];

/** Makes `vmlinuz` and `initrd` in `dir`, from Debian's kernel, busybox and Ignition. */
export async function buildGuest(dir: string): Promise<void> {
  const { busybox, ignition } = await programPaths('busybox', 'ignition');
  const kernel = await fetchKernel();
  const files = await readdir(kernel, { recursive: true });
  const named = (start: string) => files.find((file) => basename(file).startsWith(start));
  await cp(join(kernel, named('vmlinuz-') ?? 'vmlinuz'), join(dir, 'vmlinuz'));

  const root = join(dir, 'root');
  const scripts = {
    init: await readFile(new URL('init.sh', import.meta.url)),
    // The guest has no SELinux policy, and its modules are loaded before Ignition asks.
    'bin/setfiles': '#!/bin/sh\ncat >/dev/null\n',
    'bin/modprobe': '#!/bin/sh\n',
  };
  writeFiles(root, { ...scripts, 'sysroot/etc/selinux/config': 'SELINUXTYPE=targeted\n' });
  for (const script of Object.keys(scripts)) await chmod(join(root, script), 0o755);

  const copy = (from: string, to: string) => cp(from, join(root, to), { dereference: true });
  await copy(busybox, 'bin/busybox');
  await copy(ignition, 'bin/ignition');
  for (const library of (await run(['ldd', ignition])).match(/\/\S+/g) ?? []) {
    await copy(library, library);
  }
  for (const [order, module] of MODULES.entries()) {
    // A kernel that has no such file has the module built in.
    const file = named(`${module}.ko`);
    if (file) await copy(join(kernel, file), `modules/${order}-${basename(file)}`);
  }
  const pack = 'mkdir proc sys dev && find . | "$0" cpio -o -H newc >../initrd';
  await run(['sh', '-c', pack, busybox], { cwd: root });
}

/** Fetches the kernel that Debian's metapackage depends on. The metapackage itself is empty. */
async function fetchKernel(): Promise<string> {
  const depends = await run(['apt-cache', 'depends', 'linux-image-cloud-amd64']).catch(() => '');
  const [name] = /linux-image-\d\S+/.exec(depends) ?? [];
  if (!name) throw new Error('apt knows no kernel for the guest. On Debian, run: apt-get update');
  return fetchPackage({ source: 'debian', name });
}

/** Boots what `buildGuest` made. The guest can reach only `port`. Its console is the output. */
export async function startGuest(dir: string, userData: string, port: string): Promise<Child> {
  await writeFile(join(dir, 'user-data.ign'), userData);
  const forward = `tcp:${SERVER_ADDRESS}-cmd:root/bin/busybox nc 127.0.0.1 ${port}`;
  return new Child(
    [
      await programPath('qemu-system-x86_64'),
      ...['-accel', 'tcg', '-m', '256', '-nodefaults', '-display', 'none', '-no-reboot'],
      ...['-serial', 'stdio', '-kernel', 'vmlinuz', '-initrd', 'initrd'],
      ...['-append', 'console=ttyS0 quiet panic=-1'],
      ...['-fw_cfg', 'name=opt/com.coreos/config,file=user-data.ign'],
      ...['-netdev', `user,id=net,restrict=on,guestfwd=${forward}`],
      ...['-device', 'virtio-net-pci,netdev=net,romfile='],
    ],
    { cwd: dir },
  );
}
