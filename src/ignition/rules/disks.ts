import type { Scope } from '../diagnostics.ts';
import type { Disk, Filesystem, Partition, Raid } from '../schema.ts';
import { type Located, locationOf } from '../syntax/source-location.ts';
import { checkPath } from './nodes.ts';
import { requireSpec } from './resources.ts';

type Labelled = Located & { label?: string };

const GUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const MAX_LABEL_BYTES = new Map([
  ['ext4', 16],
  ['xfs', 12],
  ['btrfs', 256],
  ['vfat', 11],
  ['swap', 15],
  ['none', Infinity],
]);
const LEVELS_WITHOUT_SPARES = /^(linear|stripe|(raid)?0)$/;
const LEVELS_WITH_SPARES = /^(mirror|(raid)?(1|4|5|6|10))$/;

export function checkDisk(disk: Disk, scope: Scope): void {
  const { partitions = [] } = disk;
  checkPath(disk.device, locationOf(disk, 'device'), scope);

  const labels = new Set<string>();
  for (const partition of partitions) {
    checkPartition(partition, scope);
    if (partition.label === undefined) continue;
    if (labels.has(partition.label)) {
      const message = 'another partition of this disk has the same label';
      scope.error(locationOf(partition, 'label'), 'duplicate', message);
    }
    labels.add(partition.label);
  }
  checkOverlap(partitions, scope);

  const unnumbered = partitions.find(({ number }) => !number);
  if (unnumbered && partitions.some(({ shouldExist }) => shouldExist === false)) {
    const message = 'on a disk that has a partition deleted, every partition needs a number';
    scope.error(locationOf(unnumbered, 'number'), 'partition-unnumbered', message);
  }
}

export function checkRaid(raid: Raid, scope: Scope): void {
  const { level = '', devices = [] } = raid;
  if (LEVELS_WITHOUT_SPARES.test(level)) {
    if (raid.spares)
      scope.error(locationOf(raid, 'spares'), 'raid-spares', 'this level takes none');
  } else if (!LEVELS_WITH_SPARES.test(level)) {
    const message = 'must be linear, raid0, raid1, raid4, raid5, raid6 or raid10';
    scope.error(locationOf(raid, 'level'), 'unknown-raid-level', message);
  }
  if (devices.length === 0) scope.error(locationOf(raid, 'devices'), 'required', 'is required');
  devices.forEach((device, index) => checkPath(device, locationOf(raid, 'devices', index), scope));
}

export function checkFilesystem(filesystem: Filesystem, scope: Scope): void {
  const { device, path, format, label, uuid, wipeFilesystem, options, mountOptions } = filesystem;
  const location = locationOf(filesystem, 'format');
  checkPath(device, locationOf(filesystem, 'device'), scope);
  if (path) checkPath(path, locationOf(filesystem, 'path'), scope);

  if (!format) {
    if ([path, label, uuid, wipeFilesystem, options?.length, mountOptions?.length].some(Boolean)) {
      scope.error(location, 'required', 'is required once anything but the device is set');
    }
    return;
  }
  const maxBytes = MAX_LABEL_BYTES.get(format);
  if (maxBytes) checkLabel(filesystem, maxBytes, scope);
  else {
    const message = `must be one of ${[...MAX_LABEL_BYTES.keys()].join(', ')}`;
    scope.error(location, 'unknown-format', message);
  }
  if (format === 'none') requireSpec('3.3.0', 'the format none', location, scope);
}

export function checkLabel(owner: Labelled, maxBytes: number, scope: Scope): void {
  const bytes = Buffer.byteLength(owner.label ?? '');
  if (bytes <= maxBytes) return;
  scope.error(
    locationOf(owner, 'label'),
    'label-too-long',
    `must be at most ${maxBytes} bytes, not ${bytes}`,
  );
}

function checkPartition(partition: Partition, scope: Scope): void {
  const { number, label, guid, typeGuid, startMiB, sizeMiB } = partition;
  if (!number && label === undefined) {
    scope.error(locationOf(partition), 'required', 'needs a number or a label');
  }
  const isDescribed = [label, startMiB, sizeMiB].some((value) => value !== undefined);
  if (partition.shouldExist === false && (isDescribed || guid || typeGuid)) {
    const message = 'a partition to delete takes no label, GUID, start or size';
    scope.error(locationOf(partition, 'shouldExist'), 'deleted-partition-described', message);
  }
  checkLabel(partition, 36, scope);
  if (label?.includes(':')) {
    scope.error(locationOf(partition, 'label'), 'label-has-colon', 'must not hold a colon');
  }
  for (const field of ['guid', 'typeGuid'] as const) {
    if (partition[field] && !GUID.test(partition[field])) {
      scope.error(locationOf(partition, field), 'invalid-guid', 'must be 8-4-4-4-12 hex digits');
    }
  }
}

/** A start of 0 means "wherever there is room", and a size of 0 "as large as fits". */
function checkOverlap(partitions: Partition[], scope: Scope): void {
  const positioned = partitions
    .filter(({ startMiB, sizeMiB }) => startMiB && sizeMiB !== undefined)
    .sort((a, b) => (a.startMiB ?? 0) - (b.startMiB ?? 0));
  let freeFromMiB = -Infinity;
  for (const partition of positioned) {
    const { startMiB = 0, sizeMiB = 0 } = partition;
    if (startMiB < freeFromMiB) {
      const message = 'starts inside another partition';
      scope.error(locationOf(partition, 'startMiB'), 'partitions-overlap', message);
    }
    freeFromMiB = Math.max(freeFromMiB, startMiB + (sizeMiB || 1));
  }
}
