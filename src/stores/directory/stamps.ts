import type { Stats } from 'node:fs';
import { stat } from 'node:fs/promises';
import { causeOf } from '../../base/system-errors.ts';

/**
 * What `stat` said of each path that a read depended on, taken before the path was read.
 * While they all hold, another read would give the same result.
 */
export class Stamps {
  /** The latest change among the paths, by a time that no tool can set back. */
  changedAtMs = 0;
  readonly #byPath = new Map<string, string>();

  get size(): number {
    return this.#byPath.size;
  }

  /** `stat`, following symlinks. A failure is recorded too, and passed on. */
  async stat(path: string): Promise<Stats> {
    try {
      const stats = await stat(path);
      this.#byPath.set(path, stampOf(stats));
      this.changedAtMs = Math.max(this.changedAtMs, stats.ctimeMs);
      return stats;
    } catch (error) {
      this.#byPath.set(path, causeOf(error));
      throw error;
    }
  }

  /** Records a failure that can pass while the path stays as it is, such as an I/O error. */
  distrust(path: string): void {
    this.#byPath.set(path, '');
  }

  async hold(): Promise<boolean> {
    for (const [path, stamp] of this.#byPath) {
      if ((await stat(path).then(stampOf, causeOf)) !== stamp) return false;
    }
    return true;
  }
}

function stampOf({ dev, ino, size, mtimeMs, ctimeMs }: Stats): string {
  return [dev, ino, size, mtimeMs, ctimeMs].join();
}
