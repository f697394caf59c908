import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Child } from '../support/child.ts';
import { programPath } from '../support/programs.ts';

export const BOOT_ADDRESS = '10.0.2.100:9092';
export const IMAGES_ADDRESS = '10.0.2.100:8000';
export const MAC = '52:54:00:ab:cd:01';
/** What the guest's disk prints when it is booted. */
export const FROM_DISK = 'guest booted from its disk';

/** A disk whose boot sector writes `FROM_DISK` to the serial port and ends QEMU. */
function diskImage(): Buffer {
  const code = [
    ...[0x31, 0xc0, 0x8e, 0xd8, 0xfc], // xor ax, ax; mov ds, ax; cld
    ...[0xbe, 0x13, 0x7c], // mov si, the text after this code
    ...[0xba, 0xf8, 0x03], // mov dx, COM1
    ...[0xb9, FROM_DISK.length, 0x00, 0xf3, 0x6e], // mov cx, its length; rep outsb
    ...[0xe6, 0xf4, 0xf4], // out isa-debug-exit, al; hlt
  ];
  const disk = Buffer.alloc(1024 * 1024);
  disk.set([...code, ...Buffer.from(FROM_DISK)]);
  disk.writeUInt16LE(0xaa55, 510);
  return disk;
}

/**
 * Boots from the network first, with the iPXE in QEMU's network card, and then from a disk. The
 * guest can reach only the addresses in `forwards`, each of which leads to a loopback URL's port.
 */
export async function startPxeGuest(dir: string, forwards: Record<string, string>): Promise<Child> {
  await writeFile(join(dir, 'disk'), diskImage());
  const network = Object.entries(forwards).map(
    ([address, url]) =>
      `guestfwd=tcp:${address}-cmd:root/bin/busybox nc 127.0.0.1 ${new URL(url).port}`,
  );
  network.push(`bootfile=http://${BOOT_ADDRESS}/boot.ipxe`);
  return new Child(
    [
      await programPath('qemu-system-x86_64'),
      ...['-accel', 'tcg', '-m', '384', '-nodefaults', '-display', 'none', '-no-reboot'],
      // Without graphics, the BIOS and iPXE write to the serial port.
      ...['-machine', 'graphics=off', '-serial', 'stdio'],
      ...['-netdev', `user,id=net,restrict=on,${network.join(',')}`],
      ...['-device', `virtio-net-pci,netdev=net,mac=${MAC},bootindex=1`],
      ...['-drive', 'id=disk,file=disk,format=raw,if=none'],
      ...['-device', 'virtio-blk-pci,drive=disk,bootindex=2'],
      ...['-device', 'isa-debug-exit,iobase=0xf4'],
    ],
    { cwd: dir },
  );
}
