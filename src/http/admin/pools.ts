import { randomUUID } from 'node:crypto';
import { compareText } from '../../base/compare.ts';
import { PilotlightError } from '../../base/errors.ts';
import type { MachineService } from '../../machines/service.ts';
import { mergeEntries } from '../../nodes/node-record.ts';
import type { Gather } from '../../nodes/observations.ts';
import { findPool } from '../../pools/find-pool.ts';
import { payloadsToKeep, type Pool } from '../../pools/pool.ts';
import type { Store } from '../../pools/store.ts';
import { dropIfUnneeded } from '../../render/payload-gc.ts';
import type { RenderPlanner } from '../../render/planner.ts';
import type { FitCheck } from '../../render/publish.ts';
import type { RevisionService } from '../../revisions/service.ts';
import { type Call, route, type Route } from './route.ts';
import {
  type PoolList,
  poolListSchema,
  poolSchema,
  type PoolView,
  statusQuery,
} from './schemas.ts';
import { poolView } from './views.ts';
import { inventoryProblems } from './visible-inventory.ts';

export interface PoolRouteOptions {
  store: Pick<Store, 'index' | 'pools' | 'payloads' | 'sync' | 'readSources'>;
  planner: RenderPlanner;
  gather: Gather;
  machines: MachineService;
  revisions: RevisionService;
  checkFit: FitCheck;
}

type Viewer = Pick<Call<unknown, unknown>, 'visible'>;

export function poolRoutes({
  store,
  planner,
  gather,
  machines,
  revisions,
  checkFit,
}: PoolRouteOptions): Route[] {
  const isMissing = (pool: Pool): boolean => pool.source.kind === 'missing';

  /** Asks the replicas about one pool or all, and returns a function that describes a pool. */
  async function gatherStatus(name?: string) {
    await machines.settled();
    const [renders, nodes] = await Promise.all([gather('progress', name), gather('waiting', name)]);
    const progress = new Map(renders.items.map((item) => [item.pool, item]));
    const waiting = new Map<string | undefined, number>();
    for (const { pool } of mergeEntries(nodes.items))
      waiting.set(pool, (waiting.get(pool) ?? 0) + 1);
    const describe = (pool: Pool): PoolView => ({
      ...poolView(
        pool,
        planner.planFor(pool),
        progress.get(pool.name),
        waiting.get(pool.name) ?? 0,
        machines.report.warnings(pool.name),
        revisions.settledRender(pool),
      ),
      ...revisions.status(pool),
    });
    return { describe, partial: renders.partial ?? nodes.partial };
  }

  async function show(name: string): Promise<PoolView> {
    await findPool(store, name);
    const { describe, partial } = await gatherStatus(name);
    return { ...describe(await findPool(store, name)), partial };
  }

  async function list(call: Viewer): Promise<PoolList> {
    const { describe, partial } = await gatherStatus();
    const visible = await call.visible();
    const pools = store.index
      .pools()
      .filter(({ name }) => visible.hasPool(name))
      .sort((a, b) => compareText(a.name, b.name));
    return {
      pools: pools.map(describe),
      inventoryProblems: inventoryProblems(machines.inventory, store.index.machines.all(), visible),
      partial,
    };
  }

  async function synced(
    { visible }: Viewer,
    name: string | undefined,
    read: () => Promise<PoolList>,
  ): Promise<PoolList> {
    const { syncedStatus } = await import('./deploy-gate.ts');
    return syncedStatus({ store, gather, machines, revisions, checkFit, visible }, name, read);
  }

  async function showSynced(call: Viewer, name: string): Promise<PoolView> {
    const status = await synced(call, name, async () => ({ pools: [await show(name)] }));
    return { ...(status.pools[0] as PoolView), inventoryProblems: status.inventoryProblems };
  }

  return [
    route({
      action: 'listPools',
      summary: 'List the pools and their states',
      method: 'GET',
      path: '/pools',
      access: 'read',
      filtered: true,
      status: 200,
      query: statusQuery,
      answer: poolListSchema,
      handle: (call) => (call.query.sync ? synced(call, undefined, () => list(call)) : list(call)),
    }),
    route({
      action: 'getPool',
      summary: 'Show one pool',
      method: 'GET',
      path: '/pools/:pool',
      access: 'read',
      status: 200,
      query: statusQuery,
      answer: poolSchema,
      handle: (call) => (call.query.sync ? showSynced(call, call.pool) : show(call.pool)),
    }),
    route({
      action: 'deletePool',
      summary: 'Drop the tokens and payload of a pool whose folder or IgnitionPool is gone',
      method: 'DELETE',
      path: '/pools/:pool',
      access: 'manage',
      status: 204,
      async handle({ pool: name }) {
        const pool = await findPool(store, name);
        if (!(await store.pools.delete(name, isMissing))) {
          const why = `pool ${name} is not missing; remove its folder, IgnitionPool or Secret instead`;
          throw new PilotlightError('Conflict', why);
        }
        // If this fails, garbage collection removes the payload and the revisions later.
        for (const digest of payloadsToKeep(pool))
          await dropIfUnneeded(store, digest).catch(() => false);
        await revisions.forget(pool).catch(() => undefined);
      },
    }),
    route({
      action: 'renderPool',
      summary: 'Render again, while the old payload serves',
      method: 'POST',
      path: '/pools/:pool/render',
      access: 'manage',
      status: 202,
      answer: poolSchema,
      async handle({ pool: name }) {
        await store.pools.update(name, (pool) => {
          if (isMissing(pool)) throw new PilotlightError('Conflict', `pool ${name} is missing`);
          return { renderRequest: randomUUID() };
        });
        return show(name);
      },
    }),
  ];
}
