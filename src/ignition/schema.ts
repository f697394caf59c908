import { boolean, integer, list, mode, object, since, string, stringSet } from './shape.ts';
import type { Value } from './shape.ts';
import type { Spec } from './spec.ts';

const byName = ({ name = '' }: { name?: string }) => name;
const byPath = ({ path = '' }: { path?: string }) => path;
const byDevice = ({ device = '' }: { device?: string }) => device;
const bySource = ({ source = '' }: { source?: string }) => source;

export const HEADERS = list(object({ name: string, value: string }), byName);

export const RESOURCE = object({
  source: string,
  compression: string,
  httpHeaders: since('3.1.0', HEADERS),
  verification: object({ hash: string }),
});

const reference = object({ ...RESOURCE.fields, compression: since('3.1.0', string, '') });

const ignition = object({
  version: string,
  config: object({ merge: list(reference, bySource), replace: reference }),
  proxy: since('3.1.0', object({ httpProxy: string, httpsProxy: string, noProxy: stringSet() })),
  security: object({ tls: object({ certificateAuthorities: list(reference, bySource) }) }),
  timeouts: object({ httpResponseHeaders: integer, httpTotal: integer }),
});

const user = object({
  name: string,
  gecos: string,
  groups: stringSet(),
  homeDir: string,
  noCreateHome: boolean,
  noLogInit: boolean,
  noUserGroup: boolean,
  passwordHash: string,
  primaryGroup: string,
  shell: string,
  shouldExist: since('3.2.0', boolean, true),
  sshAuthorizedKeys: stringSet(),
  system: boolean,
  uid: integer,
});

const group = object({
  name: string,
  gid: integer,
  passwordHash: string,
  shouldExist: since('3.2.0', boolean, true),
  system: boolean,
});

const owner = object({ id: integer, name: string });
const node = object({ path: string, overwrite: boolean, user: owner, group: owner });
const file = object({ ...node.fields, mode, contents: RESOURCE, append: list(RESOURCE) });

const partition = object({
  number: integer,
  label: string,
  guid: string,
  resize: since('3.2.0', boolean, false),
  shouldExist: boolean,
  sizeMiB: integer,
  startMiB: integer,
  typeGuid: string,
  wipePartitionEntry: boolean,
});

const disk = object({
  device: string,
  partitions: list(partition, ({ number, label }) => {
    if (number) return `number ${number}`;
    return label === undefined ? '' : `label ${label}`;
  }),
  wipeTable: boolean,
});

const raid = object({
  name: string,
  devices: stringSet(),
  level: string,
  options: list(string),
  spares: integer,
});

const filesystem = object({
  device: string,
  format: string,
  label: string,
  mountOptions: since('3.1.0', list(string)),
  options: list(string),
  path: string,
  uuid: string,
  wipeFilesystem: boolean,
});

const tang = object({ url: string, thumbprint: string, advertisement: since('3.4.0', string, '') });

const luks = object({
  name: string,
  cex: since('3.5.0', object({ enabled: since('3.5.0', boolean, false) })),
  clevis: object({
    custom: object({ pin: string, config: string, needsNetwork: boolean }),
    tang: list(tang, ({ url = '' }) => url),
    threshold: integer,
    tpm2: boolean,
  }),
  device: string,
  discard: since('3.4.0', boolean, false),
  keyFile: RESOURCE,
  label: string,
  openOptions: since('3.4.0', stringSet()),
  options: list(string),
  uuid: string,
  wipeVolume: boolean,
});

const unit = object({
  name: string,
  enabled: boolean,
  mask: boolean,
  contents: string,
  dropins: list(object({ name: string, contents: string }), byName),
});

/** One schema covers every spec from 3.0.0 on, because no spec has removed a field. */
export const CONFIG = object({
  ignition,
  kernelArguments: since(
    '3.3.0',
    object({ shouldExist: stringSet('arguments'), shouldNotExist: stringSet('arguments') }),
  ),
  passwd: object({ users: list(user, byName), groups: list(group, byName) }),
  storage: object({
    disks: list(disk, byDevice),
    raid: list(raid, byName),
    luks: since('3.2.0', list(luks, byName)),
    filesystems: list(filesystem, byDevice),
    directories: list(object({ ...node.fields, mode }), byPath, 'nodes'),
    files: list(file, byPath, 'nodes'),
    links: list(object({ ...node.fields, target: string, hard: boolean }), byPath, 'nodes'),
  }),
  systemd: object({ units: list(unit, byName) }),
});

export type Config = Value<typeof CONFIG> & { ignition: { version: Spec } };
export type Storage = NonNullable<Config['storage']>;
export type Resource = Value<typeof RESOURCE>;
/** What files, directories and links have in common. */
export type Node = Value<typeof node>;
export type File = Value<typeof file>;
export type Disk = Value<typeof disk>;
export type Partition = Value<typeof partition>;
export type Raid = Value<typeof raid>;
export type Filesystem = Value<typeof filesystem>;
export type Luks = Value<typeof luks>;
export type Unit = Value<typeof unit>;
