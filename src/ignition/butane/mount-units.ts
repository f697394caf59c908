import type { Filesystem, Unit } from '../schema.ts';
import { LOCATION, locationOf } from '../syntax/source-location.ts';
import type { Context } from './context.ts';
import type { Butane } from './schema.ts';
import { reaches } from './specs.ts';
import { type Generated, GENERATED_BY } from './underlay.ts';

const LUKS_FOLDERS = ['/dev/mapper/', '/dev/disk/by-id/dm-name-'];

/** Generates a mount or swap unit for each filesystem that has `with_mount_unit`. */
export function mountUnits({ storage = {} }: Butane, context: Context): Generated | undefined {
  const filesystems = storage.filesystems?.filter(({ withMountUnit }) => withMountUnit);
  if (!filesystems?.length) return undefined;
  const unlockedByNetwork = new Set(
    storage.luks
      ?.filter(({ clevis }) => clevis?.tang?.length)
      .flatMap(({ name = '' }) => LUKS_FOLDERS.map((folder) => folder + name)),
  );

  const units = filesystems.map((filesystem): Unit => {
    const isSwap = filesystem.format === 'swap' && reaches(context.spec, '3.3.0');
    checkMountable(filesystem, isSwap, context);
    const isRemote = unlockedByNetwork.has(filesystem.device ?? '');
    const [name, lines] = (isSwap ? swapUnit : mountUnit)(filesystem, isRemote);
    const contents = [GENERATED_BY, ...lines].join('\n');
    return { [LOCATION]: locationOf(filesystem, 'with_mount_unit'), name, enabled: true, contents };
  });
  return { systemd: { units } };
}

function checkMountable(filesystem: Filesystem, isSwap: boolean, { spec, error }: Context): void {
  const { format, path } = filesystem;
  const pathAt = locationOf(filesystem, 'path');
  if (!format)
    error(locationOf(filesystem, 'format'), 'required', 'is required by with_mount_unit');
  const isLimited = spec.variant === 'fcos' && reaches(spec, '3.5.0');
  if (!path && !isSwap) error(pathAt, 'required', 'is required by with_mount_unit');
  else if (isLimited && path !== undefined && !/^\/(etc|var)(\/|$)/.test(path)) {
    const message = 'must be under /etc or /var for with_mount_unit, since the rest is read-only';
    error(pathAt, 'mount-point-read-only', message);
  }
}

function mountUnit(filesystem: Filesystem, isRemote: boolean): [name: string, lines: string[]] {
  const { device = '', path = '', format = '' } = filesystem;
  const fsck = `systemd-fsck@${escapePath(device)}.service`;
  const lines = [
    ['[Unit]', `Requires=${fsck}`, `After=${fsck}`, ''],
    ['[Mount]', `Where=${path}`, `What=${device}`, `Type=${format}`],
    optionLines(filesystem, isRemote),
    ['', '[Install]', `RequiredBy=${isRemote ? 'remote' : 'local'}-fs.target`],
  ];
  return [`${escapePath(path)}.mount`, lines.flat()];
}

function swapUnit(filesystem: Filesystem, isRemote: boolean): [name: string, lines: string[]] {
  const { device = '' } = filesystem;
  const lines = [
    ['[Swap]', `What=${device}`],
    optionLines(filesystem, isRemote),
    ['', '[Install]', 'RequiredBy=swap.target'],
  ];
  return [`${escapePath(device)}.swap`, lines.flat()];
}

function optionLines({ mountOptions = [] }: Filesystem, isRemote: boolean): string[] {
  const options = isRemote ? [...mountOptions, '_netdev'] : mountOptions;
  return options.length > 0 ? [`Options=${options.join(',')}`] : [];
}

/** Turns a path into part of a unit's name, as `systemd-escape --path` does. */
function escapePath(path: string): string {
  const trimmed = path.split('/').filter(Boolean).join('/') || '/';
  return trimmed
    .replace(/^\.|[^\w:./]+/g, (text) => Buffer.from(text).toString('hex').replace(/../g, '\\x$&'))
    .replaceAll('/', '-');
}
