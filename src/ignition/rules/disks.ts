import type { Disk, Filesystem, Partition, Raid } from '../schema.ts';
import { type Placed, placeOf } from '../syntax/source-location.ts';
import { checkPath } from './nodes.ts';
import { requireSpec, type Scope } from './resources.ts';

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
  checkPath(disk.device, placeOf(disk, 'device'), scope);

  const labels = new Set<string>();
  for (const partition of partitions) {
    checkPartition(partition, scope);
    if (partition.label === undefined) continue;
    if (labels.has(partition.label)) {
      const message = 'another partition of this disk has the same label';
      scope.report.error(placeOf(partition, 'label'), 'duplicate', message);
    }
    labels.add(partition.label);
  }
  checkOverlap(partitions, scope);

  const unnumbered = partitions.find(({ number }) => !number);
  if (unnumbered && partitions.some(({ shouldExist }) => shouldExist === false)) {
    const message = 'on a disk that has a partition deleted, every partition needs a number';
    scope.report.error(placeOf(unnumbered, 'number'), 'partition-unnumbered', message);
  }
}

export function checkRaid(raid: Raid, scope: Scope): void {
  const { level = '', devices = [] } = raid;
  const { report } = scope;
  if (LEVELS_WITHOUT_SPARES.test(level)) {
    if (raid.spares) report.error(placeOf(raid, 'spares'), 'raid-spares', 'this level takes none');
  } else if (!LEVELS_WITH_SPARES.test(level)) {
    const message = 'must be linear, raid0, raid1, raid4, raid5, raid6 or raid10';
    report.error(placeOf(raid, 'level'), 'unknown-raid-level', message);
  }
  if (devices.length === 0) report.error(placeOf(raid, 'devices'), 'required', 'is required');
  devices.forEach((device, index) => checkPath(device, placeOf(raid, 'devices', index), scope));
}

export function checkFilesystem(filesystem: Filesystem, scope: Scope): void {
  const { device, path, format, label, uuid, wipeFilesystem, options, mountOptions } = filesystem;
  const place = placeOf(filesystem, 'format');
  checkPath(device, placeOf(filesystem, 'device'), scope);
  if (path) checkPath(path, placeOf(filesystem, 'path'), scope);

  if (!format) {
    if ([path, label, uuid, wipeFilesystem, options?.length, mountOptions?.length].some(Boolean)) {
      scope.report.error(place, 'required', 'is required once anything but the device is set');
    }
    return;
  }
  const maxBytes = MAX_LABEL_BYTES.get(format);
  if (maxBytes) checkLabel(filesystem, maxBytes, scope);
  else {
    const message = `must be one of ${[...MAX_LABEL_BYTES.keys()].join(', ')}`;
    scope.report.error(place, 'unknown-format', message);
  }
  if (format === 'none') requireSpec('3.3.0', 'the format none', place, scope);
}

export function checkLabel(
  owner: Placed & { label?: string },
  maxBytes: number,
  { report }: Scope,
): void {
  if (Buffer.byteLength(owner.label ?? '') <= maxBytes) return;
  report.error(placeOf(owner, 'label'), 'label-too-long', `must be at most ${maxBytes} bytes`);
}

function checkPartition(partition: Partition, scope: Scope): void {
  const { number, label, guid, typeGuid, startMiB, sizeMiB } = partition;
  const { report } = scope;
  if (!number && label === undefined) {
    report.error(placeOf(partition), 'required', 'needs a number or a label');
  }
  const isDescribed = [label, startMiB, sizeMiB].some((value) => value !== undefined);
  if (partition.shouldExist === false && (isDescribed || guid || typeGuid)) {
    const message = 'a partition to delete takes no label, GUID, start or size';
    report.error(placeOf(partition, 'shouldExist'), 'deleted-partition-described', message);
  }
  checkLabel(partition, 36, scope);
  if (label?.includes(':')) {
    report.error(placeOf(partition, 'label'), 'label-has-colon', 'must not hold a colon');
  }
  for (const field of ['guid', 'typeGuid'] as const) {
    if (partition[field] && !GUID.test(partition[field])) {
      report.error(placeOf(partition, field), 'invalid-guid', 'must be 8-4-4-4-12 hex digits');
    }
  }
}

/** A start of 0 means "wherever there is room", and a size of 0 "as large as fits". */
function checkOverlap(partitions: Partition[], { report }: Scope): void {
  const placed = partitions
    .filter(({ startMiB, sizeMiB }) => startMiB && sizeMiB !== undefined)
    .sort((a, b) => (a.startMiB ?? 0) - (b.startMiB ?? 0));
  let freeFromMiB = -Infinity;
  for (const partition of placed) {
    const { startMiB = 0, sizeMiB = 0 } = partition;
    if (startMiB < freeFromMiB) {
      const message = 'starts inside another partition';
      report.error(placeOf(partition, 'startMiB'), 'partitions-overlap', message);
    }
    freeFromMiB = Math.max(freeFromMiB, startMiB + (sizeMiB || 1));
  }
}
