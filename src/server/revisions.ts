import type { MachineService } from '../machines/service.ts';
import type { NodeHistory } from '../nodes/history.ts';
import type { Pool } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { RenderPlanner } from '../render/planner.ts';
import { RevisionController } from '../revisions/controller.ts';
import { RevisionService, type RevisionStatus } from '../revisions/service.ts';
import type { Settings } from '../settings/serve.ts';
import type { Shared } from './shared.ts';

interface RevisionParts {
  store: Store;
  planner: RenderPlanner;
  machines: MachineService;
  history: NodeHistory;
}

/** Reads the stored revisions, and connects them to garbage collection and to the metrics. */
export async function openRevisions(
  { keepRevisions: keep }: Settings,
  { store, planner, machines, history }: RevisionParts,
  { metrics, log, namespaceOf }: Shared,
): Promise<{
  revisions: RevisionService;
  leadRevisions: (term: AbortSignal) => RevisionController;
}> {
  const inputKey = (pool: Pool): string | undefined => planner.planFor(pool)?.key;
  const options = { store, history, inputKey, keep };
  const revisions = await RevisionService.open(options);
  machines.blobKeepers.push(() => revisions.blobsToKeep());

  // A pool has a series only while there is something to say, so most pools have just one.
  const gauge = (
    name: string,
    help: string,
    read: (status: RevisionStatus) => number | undefined,
  ): void =>
    metrics.poolGauge(name, help, function* () {
      for (const pool of store.index.pools()) {
        const value = read(revisions.status(pool));
        if (value) yield [pool.name, value];
      }
    });
  gauge('pool_revision', 'The revision that a pool serves.', ({ revision }) => revision);
  gauge('pool_candidate', 'The revision that waits to be promoted.', ({ candidate }) => candidate);
  gauge('pool_pinned', '1 while a pool is pinned by a rollback.', ({ pinned }) => Number(pinned));
  gauge(
    'pool_canaries_overdue',
    'Canaries that fetched the candidate and did not check in in time.',
    ({ canaries }) => canaries?.filter(({ state }) => state === 'overdue').length,
  );

  return {
    revisions,
    leadRevisions: (term) =>
      new RevisionController({ ...options, revisions, log, namespaceOf }, term),
  };
}
