import { pause } from '../../../base/wait.ts';
import type { Informer } from '../../../kube/informer.ts';
import type { KubeObject } from '../../../kube/objects.ts';

const CHECK_MS = 5000;

/**
 * Retries an informer that got a 403, until the Role allows it or `signal` aborts. It tries only
 * while `wanted` is true, because a server with no pod pools does not need the permission.
 */
export async function startWhenPermitted<T extends KubeObject>(
  informer: Informer<T>,
  wanted: () => boolean,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted && !informer.connected) {
    await pause(CHECK_MS, signal);
    if (wanted()) await informer.start(signal).catch(() => undefined);
  }
}
