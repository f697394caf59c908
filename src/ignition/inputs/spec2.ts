import { posix } from 'node:path';
import { decode } from '../decode.ts';
import type { Report } from '../diagnostics.ts';
import { mergeConfigs } from '../merge.ts';
import {
  CONFIG,
  type Config,
  type File,
  type Filesystem,
  type Node,
  type Partition,
  type Storage,
} from '../schema.ts';
import { boolean, eachObject, integer, list, object, string, type Value } from '../shape.ts';
import type { Spec } from '../spec.ts';
import { LOCATION, locationOf, type SourceLocation } from '../syntax/source-location.ts';

/** Maps each supported spec 2 version to the oldest spec 3 version that can express it. */
export const RAISED_SPECS = new Map<string, Spec>([
  ['2.2.0', '3.0.0'],
  ['2.3.0', '3.0.0'],
  ['2.4.0', '3.1.0'],
]);

// Spec 2 is described by how it differs from spec 3.
const { ignition, passwd, storage, systemd } = CONFIG.fields;
const { merge, replace } = ignition.fields.config.fields;
const { disks, raid, files, directories, links } = storage.fields;
const user = passwd.fields.users.item;
const unit = systemd.fields.units.item;

const partition = object({
  ...disks.item.fields.partitions.item.fields,
  size: integer,
  start: integer,
});
const filesystem = object({
  name: string,
  path: string,
  mount: object({
    device: string,
    format: string,
    label: string,
    options: list(string),
    uuid: string,
    wipeFilesystem: boolean,
    create: object({ force: boolean, options: list(string) }),
  }),
});
const file = object({ ...files.item.fields, filesystem: string, append: boolean });

const SPEC_2 = object({
  ignition: object({ ...ignition.fields, config: object({ append: merge, replace }) }),
  networkd: object({ units: list(unit) }),
  passwd: object({ ...passwd.fields, users: list(object({ ...user.fields, create: user })) }),
  storage: object({
    disks: list(object({ ...disks.item.fields, partitions: list(partition) })),
    raid,
    filesystems: list(filesystem),
    directories: list(object({ ...directories.item.fields, filesystem: string })),
    files: list(file),
    links: list(object({ ...links.item.fields, filesystem: string })),
  }),
  systemd: object({ units: list(object({ ...unit.fields, enable: boolean })) }),
});

/** In all other fields, spec 2 treats `""` and `false` as absent. */
const FIELDS_WITH_MEANINGFUL_ZERO = ['enabled', 'overwrite', 'shouldExist', 'label'];

/** Translates a spec 2 config to `spec`, and reports each field that has no equivalent. */
export function readSpec2(location: SourceLocation, spec: Spec, report: Report): Config {
  const old = decode(SPEC_2, location, spec, report) ?? {};
  eachObject(SPEC_2, old, (_, fields) => {
    for (const [name, value] of Object.entries(fields)) {
      const isZero = value === '' || value === false;
      if (isZero && !FIELDS_WITH_MEANINGFUL_ZERO.includes(name)) fields[name] = undefined;
    }
  });
  if (old.networkd?.units?.length) {
    refuse(locationOf(old.networkd), 'write the units as files in /etc/systemd/network', report);
  }

  const { append, ...references } = old.ignition?.config ?? {};
  const raised: Config = {
    [LOCATION]: location,
    ignition: { ...old.ignition, version: spec, config: { ...references, merge: append } },
    passwd: {
      ...old.passwd,
      users: old.passwd?.users?.map(({ create, ...account }) => ({ ...create, ...account })),
    },
    storage: raiseStorage(old.storage ?? {}, report),
    systemd: {
      units: old.systemd?.units?.map((one) => ({ ...one, enabled: one.enabled ?? one.enable })),
    },
  };
  // Spec 2 may repeat a unit, user or key. Merging combines repeats and drops the old fields.
  return mergeConfigs([raised]);
}

function raiseStorage(old: Value<typeof SPEC_2.fields.storage>, report: Report): Storage {
  return {
    ...old,
    disks: old.disks?.map((disk) => ({
      ...disk,
      partitions: disk.partitions?.map((one) => raisePartition(one, report)),
    })),
    filesystems: old.filesystems?.flatMap((one) => raiseFilesystem(one, report)),
    directories: old.directories?.map((directory) => raiseNode(directory, report)),
    files: raiseFiles((old.files ?? []).map((one) => raiseNode(one, report))),
    links: old.links?.map((link) => raiseNode(link, report)),
  };
}

function raisePartition(old: Value<typeof partition>, report: Report): Partition {
  for (const field of ['size', 'start'] as const) {
    if (old[field]) refuse(locationOf(old, field), `it counts sectors; use ${field}MiB`, report);
  }
  return { ...old, sizeMiB: old.sizeMiB ?? old.size, startMiB: old.startMiB ?? old.start };
}

function raiseFilesystem(old: Value<typeof filesystem>, report: Report): Filesystem[] {
  if (old.path) refuse(locationOf(old, 'path'), 'name the device that is mounted there', report);
  if (!old.mount) return [];
  const { create, ...mount } = old.mount;
  const wipeFilesystem = mount.wipeFilesystem ?? create?.force;
  return [{ ...mount, wipeFilesystem, options: mount.options ?? create?.options }];
}

function raiseNode<T extends Node & { filesystem?: string }>(old: T, report: Report): T {
  if (old.filesystem && old.filesystem !== 'root') {
    const advice = 'only root can be raised; in spec 3, give the filesystem a path';
    refuse(locationOf(old, 'filesystem'), advice, report);
  }
  return old.path?.startsWith('/') ? { ...old, path: posix.resolve(old.path) } : old;
}

/** In spec 2 a file overwrites by default, and a later entry replaces or appends to an earlier. */
function raiseFiles(old: Value<typeof file>[]): File[] {
  const entries = new Map<string | undefined, File[]>();
  for (const { append, contents: given, ...node } of old) {
    const contents = { ...given, source: given?.source ?? 'data:,' };
    const earlier = entries.get(node.path);
    if (append) {
      const all = earlier ?? [];
      all.push({ ...node, overwrite: undefined, append: [contents] });
      entries.set(node.path, all);
    } else entries.set(node.path, [{ ...node, contents, overwrite: node.overwrite ?? true }]);
  }
  return [...entries.values()].flat();
}

function refuse(location: SourceLocation, advice: string, report: Report): void {
  report.error(location, 'no-spec-3-equivalent', `has no equivalent in spec 3: ${advice}`);
}
