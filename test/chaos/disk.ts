import { rm, writeFile } from 'node:fs/promises';
import { Child, type Command, DIE_WITH_PARENT, run, type Wrapper } from '../support/child.ts';
import type { WhenDone } from '../support/lifetime.ts';
import { orSkip } from '../support/programs.ts';
import { scratchDir } from '../support/scratch.ts';
import { waitUntil } from '../support/wait-until.ts';

const IS_ROOT = process.getuid?.() === 0;
const UNSHARE: Command = ['unshare', '--mount', ...(IS_ROOT ? [] : ['--map-root-user'])];

export async function canMountDisk(): Promise<boolean> {
  return (await orSkip(() => run([...UNSHARE, 'true']))) !== undefined;
}

/** A small tmpfs in a mount namespace of its own, which ends with this process at the latest. */
export async function mountDisk(whenDone: WhenDone, sizeBytes = 48 * 2 ** 20) {
  const path = scratchDir(whenDone);
  const script = `mount -n -t tmpfs -o size=${sizeBytes} tmpfs "$0" && echo $$ && exec sleep 1d`;
  const holder = new Child([...UNSHARE, ...DIE_WITH_PARENT, 'sh', '-c', script, path]);
  whenDone(() => holder.kill());
  await waitUntil('a tmpfs', async () => /^\d+\n/.test(holder.output), { holder });

  const pid = holder.output.trim();
  const user = IS_ROOT ? [] : ['--user', '--preserve-credentials'];
  const wrapper: Wrapper = (command) => [
    'nsenter',
    ...['--target', pid, '--mount', ...user, '--', ...DIE_WITH_PARENT, ...command],
  ];
  const outside = `/proc/${pid}/root${path}`;
  return {
    /** Its path for a command that is run with `wrapper`. */
    path,
    wrapper,
    /** Its path for this process. */
    outside,
    async fill() {
      await writeFile(`${outside}/ballast`, Buffer.alloc(sizeBytes)).catch((error) => {
        if (error.code !== 'ENOSPC') throw error;
      });
    },
    free: () => rm(`${outside}/ballast`),
    /** Rejects while a file is open for writing. */
    async remount(mode: 'ro' | 'rw') {
      await run(['mount', '-n', '-o', `remount,bind,${mode}`, path], { wrapper });
    },
  };
}
