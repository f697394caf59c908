import { fetchState } from '../../delivery/fetch.ts';
import { machineContent } from '../../delivery/machine-content.ts';
import type { MachineService } from '../../machines/service.ts';
import type { NodeHistory } from '../../nodes/history.ts';
import type { Machine } from '../../pools/machine.ts';
import type { Store } from '../../pools/store.ts';
import type { RevisionService } from '../../revisions/service.ts';
import type { MachineView } from './machine-schemas.ts';
import type { Visible } from './route.ts';
import { fetchView } from './views.ts';
import { rejection } from './visible-inventory.ts';

export interface MachineViewOptions {
  store: Pick<Store, 'index'>;
  machines: MachineService;
  history: NodeHistory;
  revisions: RevisionService;
}

export async function machineView(
  machine: Machine,
  visible: Visible,
  options: MachineViewOptions,
): Promise<MachineView> {
  const { store, machines, history } = options;
  const { name, pool, mac, uuid } = machine;
  const poolIsGone = (store.index.pool(pool)?.source.kind ?? 'missing') === 'missing';
  const fetch = history.ofMachine(name);
  return {
    name,
    pool,
    state: fetch ? fetchState(fetch, Date.now()) : 'new',
    outdated: await isOutdated(machine, options),
    ...fetchView(fetch),
    address: fetch?.address,
    mac,
    uuid,
    error: poolIsGone
      ? `machine ${name}: pool ${pool} is missing`
      : machines.report.problemOf(machine),
    warning: rejection(machines.inventory, machine, visible),
  };
}

async function isOutdated(
  machine: Machine,
  { store, machines, history, revisions }: MachineViewOptions,
): Promise<boolean> {
  const fetch = history.ofMachine(machine.name);
  const pool = store.index.pool(machine.pool);
  const render = pool && revisions.selectForMachine(pool, machine.name)?.render;
  if (!fetch || !pool || !render) return false;
  if (fetch.digest !== render.digest) return true;
  // Templates that cannot be read must not fail the list, which reports them as the machine's error.
  const templates = await Promise.resolve(machines.templates.get(pool, render)).catch(() => {});
  return templates ? machineContent(render, templates, machine) !== fetch.content : false;
}
