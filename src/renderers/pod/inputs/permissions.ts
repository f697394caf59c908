import { pause } from '../../../base/wait.ts';
import type { Informer } from '../../../kube/informer.ts';
import type { KubeObject } from '../../../kube/objects.ts';

const CHECK_MS = 5000;

/**
 * Starts a informer that was refused, once the Role allows it. Resolves then, or when `signal` aborts.
 * It asks only while `wanted`: a server with no pod pools needs no such right.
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
