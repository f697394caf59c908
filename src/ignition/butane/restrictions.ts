import { isDataUrl } from '../syntax/data-url.ts';
import type { SourceLocation } from '../syntax/source-location.ts';
import type { Tree } from '../syntax/tree.ts';
import type { Context } from './context.ts';
import type { Variant } from './specs.ts';

/** Something that Ignition can do, but that a variant's system does not support. */
interface Restriction {
  /** The path in the Ignition config, without the indexes of lists. */
  path: string;
  what: string;
  /** Which values are refused. By default, all are. */
  refuses?: (text: string) => boolean;
  /** The first and last minor version with this restriction. */
  from?: number;
  until?: number;
}

const IMAGE_BASED: Restriction[] = [
  { path: 'kernelArguments', what: 'kernel arguments' },
  { path: 'storage.disks', what: 'partitioning' },
  { path: 'storage.filesystems', what: 'creating filesystems' },
  { path: 'storage.luks', what: 'LUKS' },
  { path: 'storage.raid', what: 'RAID' },
];

const USER_FIELDS = [
  'gecos',
  'groups',
  'homeDir',
  'noCreateHome',
  'noLogInit',
  'noUserGroup',
  'primaryGroup',
  'shell',
  'shouldExist',
  'system',
  'uid',
];

const OPENSHIFT: Restriction[] = [
  { path: 'kernelArguments', what: 'this section; use openshift.kernel_arguments' },
  { path: 'passwd.groups', what: 'groups' },
  { path: 'passwd.users.name', what: 'users other than core', refuses: (name) => name !== 'core' },
  { path: 'passwd.users.passwordHash', what: 'passwords', until: 12 },
  ...USER_FIELDS.map((field) => ({ path: `passwd.users.${field}`, what: 'this field of a user' })),
  { path: 'storage.directories', what: 'directories' },
  { path: 'storage.links', what: 'links' },
  { path: 'storage.files.append', what: 'appending to a file' },
  { path: 'storage.files.contents.compression', what: 'compression', refuses: Boolean, until: 9 },
  { path: 'storage.files.contents.httpHeaders', what: 'HTTP headers' },
  {
    path: 'storage.files.contents.source',
    what: 'a source other than a data: URL',
    refuses: (url) => !isDataUrl(url),
  },
  {
    path: 'storage.files.mode',
    what: 'the setuid, setgid and sticky bits',
    refuses: (mode) => Number(mode) > 0o777,
    from: 10,
  },
  {
    path: 'storage.filesystems.format',
    what: 'the formats btrfs and none',
    refuses: (format) => format === 'btrfs' || format === 'none',
  },
];

const RESTRICTIONS: Record<Variant, Restriction[]> = {
  fcos: [],
  flatcar: [{ path: 'storage.luks.clevis', what: 'Clevis' }],
  openshift: OPENSHIFT,
  r4e: IMAGE_BASED,
  fiot: IMAGE_BASED,
};

/** Checks the translated Ignition config, so that what sugar generated is restricted too. */
export function checkRestrictions(config: SourceLocation, { spec, error }: Context): void {
  const { variant, version, minor } = spec;
  for (const { path, what, refuses, from = 0, until = Infinity } of RESTRICTIONS[variant]) {
    if (minor < from || minor > until) continue;
    for (const at of valuesAt(config, path.split('.'))) {
      const { tree } = at;
      if (tree && (refuses && 'text' in tree ? refuses(tree.text) : isSet(tree))) {
        error(at, 'not-in-variant', `${variant} ${version} does not support ${what}`);
      }
    }
  }
}

/** Finds the values at a path, taking each item of the lists on the way and at its end. */
function valuesAt(at: SourceLocation, steps: string[]): SourceLocation[] {
  const { tree } = at;
  if (!tree) return [];
  if (tree.kind === 'list') return tree.items.flatMap((_, index) => valuesAt(at.at(index), steps));
  const [step, ...rest] = steps;
  return step === undefined ? [at] : valuesAt(at.at(step), rest);
}

function isSet(tree: Tree): boolean {
  if (tree.kind === 'object') return tree.members.some(({ value }) => isSet(value));
  return tree.kind !== 'list' || tree.items.length > 0;
}
