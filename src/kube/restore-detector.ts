import type { Kind } from './kinds.ts';
import { isNewer } from './objects.ts';

/**
 * Notices that etcd was restored from a backup, because resource versions go backwards. A watch
 * from a version that no longer exists does not fail: it stays silent until etcd gets there again.
 */
export class RestoreDetector {
  /** Kinds may be kept in different etcd clusters, so their versions are not compared. */
  readonly #highest = new Map<Kind, string>();
  /** Each is called when a restore is noticed. */
  readonly listeners = new Set<() => void>();

  record(kind: Kind, resourceVersion: string): void {
    if (isNewer(resourceVersion, this.#highest.get(kind) ?? '')) {
      this.#highest.set(kind, resourceVersion);
    }
  }

  /**
   * Call this before a request whose answer has the current version, such as a list. Give that
   * version to the function returned.
   */
  beginCheck(kind: Kind): (current: string) => void {
    const known = this.#highest.get(kind) ?? '';
    return (current) => {
      if (isNewer(known, current)) this.report();
      this.record(kind, current);
    };
  }

  report(): void {
    this.#highest.clear();
    for (const listener of this.listeners) listener();
  }
}
