import { LOCATION, locationOf } from '../syntax/source-location.ts';
import type { Context } from './context.ts';
import { withData } from './embed.ts';
import type { Butane } from './schema.ts';
import { type Generated, GENERATED_BY } from './underlay.ts';

/** Generates the file that makes GRUB ask for a password, and mounts /boot to write it. */
export function grubStorage({ grub = {} }: Butane, { error }: Context): Generated | undefined {
  const { users = [] } = grub;
  if (users.length === 0) return undefined;
  for (const user of users) {
    if (!user.name) error(locationOf(user, 'name'), 'required', 'is required');
    if (!user.passwordHash) error(locationOf(user, 'password_hash'), 'required', 'is required');
  }

  const lines = [
    GENERATED_BY,
    '',
    `set superusers="${users.map(({ name }) => name).join(' ')}"`,
    ...users.map(({ name = '', passwordHash = '' }) => `password_pbkdf2 ${name} ${passwordHash}`),
    '',
  ];
  const located = { [LOCATION]: locationOf(grub, 'users') };
  const append = [withData(undefined, Buffer.from(lines.join('\n')))];
  const boot = { device: '/dev/disk/by-label/boot', format: 'ext4', path: '/boot' };
  return {
    storage: {
      filesystems: [{ ...located, ...boot }],
      files: [{ ...located, path: '/boot/grub2/user.cfg', append }],
    },
  };
}
