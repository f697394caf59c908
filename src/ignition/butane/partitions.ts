import type { Config, Disk, Partition } from '../schema.ts';
import { locationOf } from '../syntax/source-location.ts';
import { IMAGE_PARTITION_NUMBERS } from './boot-layouts.ts';
import type { Context } from './context.ts';
import { reaches } from './specs.ts';

const BOOT_DISK = '/dev/disk/by-id/coreos-boot-disk';
const MIN_ROOT_MIB = 8192;

/** Warns of partitions that are valid, but probably do not do on CoreOS what was meant. */
export function checkCoreOsPartitions({ storage }: Config, context: Context): void {
  for (const disk of storage?.disks ?? []) {
    const { partitions = [] } = disk;
    if (!disk.wipeTable) for (const partition of partitions) checkNumber(partition, disk, context);
    const root = partitions.find(({ label }) => label === 'root');
    if (root && context.spec.hasBootDevice) checkRootSize(root, partitions, context);
  }
}

/** Ignition matches an existing partition by its number, and never by its label. */
function checkNumber(partition: Partition, { device }: Disk, { spec, warn }: Context): void {
  const { label, number } = partition;
  if (label === undefined) return;
  const expected = IMAGE_PARTITION_NUMBERS.get(label);
  if (expected && number !== expected) {
    const message = `is the label of the image's partition ${expected}; give that number to reuse it`;
    warn(locationOf(partition, 'label'), 'reserved-label', message);
  }
  if (!number && device !== BOOT_DISK && spec.variant === 'fcos' && reaches(spec, '3.5.0')) {
    const message = 'is missing, so an existing partition is not reused; or set wipe_table';
    warn(locationOf(partition, 'number'), 'reuse-by-label', message);
  }
}

function checkRootSize(root: Partition, partitions: Partition[], { warn }: Context): void {
  if (root.sizeMiB && root.sizeMiB < MIN_ROOT_MIB) {
    const message = `the root partition should have at least ${MIN_ROOT_MIB} MiB`;
    warn(locationOf(root, 'size_mib'), 'root-too-small', message);
  } else if (!root.sizeMiB && partitions.some((other) => other !== root && !other.startMiB)) {
    const message = 'cannot grow, because another partition has no start_mib; give it a size_mib';
    warn(locationOf(root), 'root-cannot-grow', message);
  }
}
