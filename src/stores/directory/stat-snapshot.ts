import type { Stats } from 'node:fs';
import { stat } from 'node:fs/promises';
import { causeOf } from '../../base/system-errors.ts';

/**
 * Records the `stat` of each path that a read depended on, taken before the path was read.
 * While none of them has changed, another read would give the same result.
 */
export class StatSnapshot {
  /** The latest ctime among the paths. Unlike an mtime, no tool can set it back. */
  changedAtMs = 0;
  /** The folders in which a change would show, each with the entries that matter, or `all`. */
  readonly watched = new Map<string, Set<string> | 'all'>();
  readonly #byPath = new Map<string, string>();

  get size(): number {
    return this.#byPath.size;
  }

  /** Calls `stat`, which follows symlinks, and records the result. A failure is also rethrown. */
  async stat(path: string): Promise<Stats> {
    try {
      const stats = await stat(path);
      this.#record(path, fingerprintOf(stats));
      this.changedAtMs = Math.max(this.changedAtMs, stats.ctimeMs);
      return stats;
    } catch (error) {
      this.#record(path, causeOf(error));
      throw error;
    }
  }

  watchFolder(folder: string): void {
    this.watched.set(folder, 'all');
  }

  watchEntry(folder: string, name: string): void {
    const names = this.watched.get(folder) ?? new Set();
    if (names !== 'all') this.watched.set(folder, names.add(name));
  }

  /** Forces another read, after a failure that can end with no change to the path, such as EIO. */
  invalidate(path: string): void {
    this.#byPath.set(path, '');
  }

  /** Whether the read is still valid. An empty snapshot stands for no read, and never is. */
  async isCurrent(): Promise<boolean> {
    for (const [path, fingerprint] of this.#byPath) {
      if ((await stat(path).then(fingerprintOf, causeOf)) !== fingerprint) return false;
    }
    return this.size > 0;
  }

  /** The first result stays, because something may have been read on the strength of it. */
  #record(path: string, fingerprint: string): void {
    if (!this.#byPath.has(path)) this.#byPath.set(path, fingerprint);
  }
}

function fingerprintOf({ dev, ino, size, mtimeMs, ctimeMs }: Stats): string {
  return [dev, ino, size, mtimeMs, ctimeMs].join();
}
