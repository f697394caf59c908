import type { IgnitionPoolController } from '../stores/kubernetes/ignition-pools/controller.ts';
import type { IgnitionPools } from '../stores/kubernetes/ignition-pools/pools.ts';
import type { Serving } from './backend.ts';

/** Runs the controller of IgnitionPools in each term as leader, from when the first pool appears. */
export function controlIgnitionPools(
  pools: IgnitionPools,
  rotateEveryMs: number | undefined,
  { leader, certificate, ...parts }: Serving,
  stopping: AbortSignal,
): Promise<void> {
  let controller: IgnitionPoolController | undefined;
  certificate?.subscribe(() => controller?.reconcileAll());

  async function lead(term: AbortSignal): Promise<void> {
    if (pools.names().length === 0) await firstChange(pools, term);
    const { IgnitionPoolController } =
      await import('../stores/kubernetes/ignition-pools/controller.ts');
    if (term.aborted) return;
    controller = new IgnitionPoolController({ ...parts, pools, rotateEveryMs }, term);
    await controller.run();
  }
  return new Promise((resolve, reject) => {
    leader.onTerm((term) => void lead(term).catch(reject));
    if (stopping.aborted) resolve();
    stopping.addEventListener('abort', () => resolve());
  });
}

function firstChange(pools: IgnitionPools, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => pools.subscribe(() => resolve(), signal));
}
