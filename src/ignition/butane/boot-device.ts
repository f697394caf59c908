import type { Filesystem, Luks, Storage } from '../schema.ts';
import { LOCATION, locationOf } from '../syntax/source-location.ts';
import { DEFAULT_LAYOUT, ESP, type Layout, LAYOUTS } from './boot-layouts.ts';
import type { Context } from './context.ts';
import type { BootDevice, Butane } from './schema.ts';
import { reaches } from './specs.ts';
import type { Generated } from './underlay.ts';

const BY_LABEL = '/dev/disk/by-partlabel';

/** Generates the storage that mirrors the boot disk, encrypts its root partition, or both. */
export function bootDeviceStorage(config: Butane, context: Context): Generated | undefined {
  const { bootDevice } = config;
  const layout = bootDevice && findLayout(bootDevice, context);
  if (!layout) return undefined;
  checkMirror(bootDevice, layout, context);
  checkEncryption(bootDevice, layout, context);

  const isMirrored = Boolean(bootDevice.mirror?.devices?.length);
  if (!isMirrored && !isEncrypted(bootDevice)) return undefined;
  const storage = isMirrored ? mirroredStorage(bootDevice, layout) : {};
  let root = isMirrored ? '/dev/md/md-root' : `${BY_LABEL}/root`;
  if (layout.root) root = `${bootDevice.luks?.device ?? ''}${layout.root.number}`;
  if (isEncrypted(bootDevice)) {
    storage.luks = [rootVolume(bootDevice, root)];
    root = '/dev/mapper/root';
  }
  (storage.filesystems ??= []).push(newFilesystem(bootDevice, root, 'xfs', 'root'));
  return { storage };
}

function isEncrypted(bootDevice: BootDevice): boolean {
  return usesClevis(bootDevice) || Boolean(bootDevice.luks?.cex?.enabled);
}

function usesClevis({ luks }: BootDevice): boolean {
  return Boolean(luks?.tpm2) || Boolean(luks?.tang?.length);
}

function findLayout(bootDevice: BootDevice, { spec, error }: Context): Layout | undefined {
  const available = new Map([...LAYOUTS].filter(([, { since }]) => reaches(spec, since)));
  const layout = available.get(bootDevice.layout ?? DEFAULT_LAYOUT);
  if (!layout) {
    const message = `must be one of ${[...available.keys()].join(', ')} in this version`;
    error(locationOf(bootDevice, 'layout'), 'unknown-layout', message);
  }
  return layout;
}

function checkMirror(bootDevice: BootDevice, layout: Layout, context: Context): void {
  const count = bootDevice.mirror?.devices?.length ?? 0;
  if (count === 0) return;
  const at = locationOf(bootDevice, 'mirror');
  if (count === 1) context.error(at.at('devices'), 'mirror-of-one', 'needs at least two disks');
  if (!layout.partitions) context.error(at, 'mirror-unsupported', 'is not possible on s390x');
  if (bootDevice.layout === undefined) {
    const report = reaches(context.spec, '3.6.0') ? context.error : context.warn;
    report(at, 'layout-missing', `needs boot_device.layout, such as ${DEFAULT_LAYOUT}`);
  }
}

function checkEncryption(bootDevice: BootDevice, layout: Layout, context: Context): void {
  const { device = '', cex } = bootDevice.luks ?? {};
  const at = locationOf(bootDevice, 'luks');
  if (layout.root && !layout.root.disk.test(device)) {
    const message = `this layout needs the boot disk's name, such as ${layout.root.example}`;
    context.error(at.at('device'), 'boot-disk-name', message);
  }
  if (cex?.enabled && !layout.hasCex) {
    context.error(at.at('cex'), 'cex-unsupported', 'needs one of the s390x layouts');
  }
  if (cex?.enabled && usesClevis(bootDevice)) {
    context.error(at.at('cex'), 'cex-with-others', 'cannot be combined with tang or tpm2');
  }
  if (device && !isEncrypted(bootDevice)) {
    const report = reaches(context.spec, '3.6.0') ? context.error : context.warn;
    report(at, 'no-luks-method', 'encrypts nothing without tang, tpm2 or cex');
  }
}

function mirroredStorage(bootDevice: BootDevice, { partitions = [] }: Layout): Storage {
  const { mirror = {} } = bootDevice;
  const { devices = [] } = mirror;
  const labels = (name: string) => devices.map((_, index) => `${name}-${index + 1}`);
  const raid = (name: string) => ({
    [LOCATION]: mirror[LOCATION],
    name: `md-${name}`,
    level: 'raid1',
    devices: labels(name).map((label) => `${BY_LABEL}/${label}`),
  });
  const espLabels = partitions.includes(ESP) ? labels(ESP.name) : [];

  return {
    disks: devices.map((device, index) => ({
      [LOCATION]: locationOf(mirror, 'devices', index),
      device,
      wipeTable: true,
      partitions: partitions.map(({ name, ...rest }) => ({
        label: `${name}-${index + 1}`,
        ...rest,
      })),
    })),
    // With its metadata at the end, a member of the array looks like a plain filesystem to GRUB.
    raid: [{ ...raid('boot'), options: ['--metadata=1.0'] }, raid('root')],
    filesystems: [
      ...espLabels.map((label) => newFilesystem(bootDevice, `${BY_LABEL}/${label}`, 'vfat', label)),
      newFilesystem(bootDevice, '/dev/md/md-boot', 'ext4', 'boot'),
    ],
  };
}

function rootVolume({ luks = {} }: BootDevice, device: string): Luks {
  const { cex, discard, tang, threshold, tpm2 } = luks;
  return {
    [LOCATION]: luks[LOCATION],
    name: 'root',
    label: 'luks-root',
    device,
    discard,
    wipeVolume: true,
    ...(cex?.enabled ? { cex } : { clevis: { tang, threshold, tpm2 } }),
  };
}

function newFilesystem(
  from: BootDevice,
  device: string,
  format: string,
  label: string,
): Filesystem {
  return { [LOCATION]: from[LOCATION], device, format, label, wipeFilesystem: true };
}
