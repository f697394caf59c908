import { PilotlightError } from '../../base/errors.ts';
import type { PayloadCache } from '../../delivery/cache.ts';
import { machineBody } from '../../delivery/machine-body.ts';
import { findPool } from '../../pools/find-pool.ts';
import type { Machine } from '../../pools/machine.ts';
import type { Store } from '../../pools/store.ts';
import type { TokenService } from '../../tokens/service.ts';
import { machineListQuery, machineListSchema, machineTokenBody } from './machine-schemas.ts';
import { machineView, type MachineViewOptions } from './machine-view.ts';
import { type Route, route, type Visible } from './route.ts';
import { mintedSchema, userDataQuery } from './schemas.ts';
import { refuseSingleUse, withUserData } from './tokens.ts';
import { findMachine, inventoryErrors } from './visible-inventory.ts';
import { allowRoute, bootViews, type WindowRouteOptions } from './windows.ts';

export interface MachineRouteOptions extends MachineViewOptions, WindowRouteOptions {
  store: Pick<Store, 'index' | 'sync'>;
  tokens: TokenService;
  cache: PayloadCache;
}

export function machineRoutes(options: MachineRouteOptions): Route[] {
  const { store, machines, tokens, history, endpoint } = options;
  const { index } = store;

  /**
   * A machine that has left the inventory is still known by its tokens or its last fetch. It then
   * counts as being in the server's namespace.
   */
  async function requireKnown(name: string, visible: Visible): Promise<void> {
    await store.sync();
    const isRecorded = index.machines.tokens(name).length > 0 || history.ofMachine(name);
    if (isRecorded && visible.hasPool(index.machines.get(name)?.pool)) return;
    await findMachine(machines, name, visible);
  }

  return [
    route({
      action: 'listMachines',
      summary: 'List the machines of the inventory',
      method: 'GET',
      path: '/machines',
      access: 'read',
      filtered: true,
      query: machineListQuery,
      status: 200,
      answer: machineListSchema,
      async handle(call) {
        const { pool, state, outdated } = call.query;
        if (pool !== undefined) await findPool(store, pool);
        await machines.settled();
        const visible = await call.visible();
        const listed = index.machines
          .all()
          .filter((one) => one.pool === (pool ?? one.pool) && visible.hasPool(one.pool));
        const views = await Promise.all(
          listed.map((machine) => machineView(machine, visible, options)),
        );
        const { withWindow, unknown } = await bootViews(options);
        return {
          machines: views
            .map(withWindow)
            .filter((one) => (state?.includes(one.state) ?? true) && (one.outdated || !outdated)),
          unknown: visible.hasNamespace() ? unknown : [],
          missing: visible.hasNamespace() ? index.machines.missing().sort() : [],
          errors: inventoryErrors(machines.inventory, listed, visible),
        };
      },
    }),
    route({
      action: 'createMachineToken',
      summary: 'Make a token that follows a machine, and is shown only this once',
      method: 'POST',
      path: '/machines/:name/tokens',
      access: 'manage',
      filtered: true,
      query: userDataQuery,
      body: machineTokenBody,
      status: 201,
      answer: mintedSchema,
      async handle(call) {
        const { ttlSeconds, maxUses } = call.body;
        const machine = await findMachine(machines, call.name, await call.visible());
        call.noteMachine(machine);
        const problem = (await machines.checks.servedProblems([machine], 'config')).get(machine);
        if (problem) call.warn(`the machine will wait until this is fixed: ${problem}`);
        else if (maxUses === 1 && (await hasKernelArguments(machine, options))) refuseSingleUse();
        const expiresAt = ttlSeconds && Date.now() + ttlSeconds * 1000;
        const minted = await tokens.machines.create(machine.name, { expiresAt, maxUses });
        return withUserData(minted, call, endpoint());
      },
    }),
    allowRoute(options),
    route({
      action: 'revokeMachine',
      summary: 'End every token of a machine now, and with them its install window',
      method: 'DELETE',
      path: '/machines/:name/tokens',
      access: 'manage',
      filtered: true,
      status: 204,
      async handle({ name, visible, noteMachine }) {
        await requireKnown(name, await visible());
        noteMachine(index.machines.get(name) ?? { name });
        await tokens.machines.revokeAll(name);
      },
    }),
    route({
      action: 'deleteMachine',
      summary: 'Drop the tokens and the state of a machine that has left the inventory',
      method: 'DELETE',
      path: '/machines/:name',
      access: 'manage',
      filtered: true,
      status: 204,
      async handle({ name, visible, noteMachine }) {
        await requireKnown(name, await visible());
        await machines.inventory.load();
        noteMachine(index.machines.get(name) ?? { name });
        if (index.machines.get(name)) {
          const why = `machine ${name} is in the inventory; remove its row first`;
          throw new PilotlightError('Conflict', why);
        }
        await tokens.machines.deleteAll(name);
        history.forgetMachine(name);
      },
    }),
  ];
}

async function hasKernelArguments(
  machine: Machine,
  { store, machines, cache, revisions }: MachineRouteOptions,
): Promise<boolean> {
  const pool = store.index.pool(machine.pool);
  const render = pool && revisions.selectForMachine(pool, machine.name)?.render;
  if (!pool || !render) return false;
  const body = await machineBody(cache, render, machine, machines.templates.get(pool, render));
  return 'chunks' in body && body.hasKernelArguments;
}
