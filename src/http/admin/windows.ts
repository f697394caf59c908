import { digestOf } from '../../base/digest.ts';
import { BOOT_TEMPLATE, isBootTemplate } from '../../ignition/folder.ts';
import type { MachineService } from '../../machines/service.ts';
import type { InstallWindow } from '../../machines/windows.ts';
import type { BootClient } from '../../nodes/boot-clients.ts';
import type { Gather } from '../../nodes/observations.ts';
import type { Machine } from '../../pools/machine.ts';
import type { Store } from '../../pools/store.ts';
import type { RevisionService } from '../../revisions/service.ts';
import { tokenId } from '../../tokens/token.ts';
import type { MachineView } from './machine-schemas.ts';
import { type Route, route, type Visible } from './route.ts';
import type { Endpoint } from './tokens.ts';
import { iso } from './views.ts';
import { findMachine, inventoryErrors, rejection } from './visible-inventory.ts';
import { allowBody, type UnknownMachine, windowSchema, type WindowView } from './window-schemas.ts';

export interface WindowRouteOptions {
  store: Pick<Store, 'index'>;
  machines: MachineService;
  revisions: RevisionService;
  gather: Gather;
  endpoint: () => Endpoint;
  hasBootListener: boolean;
}

/** What network boot adds to the list of machines. */
export interface BootViews {
  /** A machine is `allowed` from the opening of its window until it fetches. */
  withWindow: (machine: MachineView) => MachineView;
  unknown: UnknownMachine[];
}

export function allowRoute(options: WindowRouteOptions): Route {
  const { machines } = options;
  return route({
    action: 'allowMachine',
    summary: "Open a machine's install window, in place of any earlier one",
    method: 'POST',
    path: '/machines/:name/allow',
    access: 'manage',
    filtered: true,
    body: allowBody,
    status: 200,
    answer: windowSchema,
    async handle(call) {
      const visible = await call.visible();
      const machine = await findMachine(machines, call.name, visible);
      call.noteMachine(machine);
      (await obstacles(machine, visible, options)).forEach(call.warn);
      const window = await machines.windows.open(machine.name, call.body.ttlSeconds * 1000);
      call.noteToken(tokenId(digestOf(window.token)));
      return windowView(window);
    },
  });
}

/** Joins the stored windows with what the boot listeners of all replicas have seen. */
export async function bootViews(options: WindowRouteOptions): Promise<BootViews> {
  const { store, machines, gather, hasBootListener } = options;
  const clients = hasBootListener ? (await gather('bootClients')).items : [];
  const refused = new Map<string, BootClient>();
  const unknown = new Map<string | undefined, UnknownMachine>();
  for (const client of clients.sort((a, b) => a.lastSeen - b.lastSeen)) {
    const { machine, mac, uuid, address, lastSeen } = client;
    if (machine !== undefined) refused.set(machine, client);
    else if (![mac, uuid].some((id) => id && store.index.machines.byIdentifier(id))) {
      unknown.set(mac ?? uuid, { mac, uuid, address, lastSeen: iso(lastSeen) });
    }
  }
  return {
    unknown: [...unknown.values()],
    withWindow(machine) {
      const window = machines.windows.get(machine.name);
      if (!window) return machine;
      const hasFetched = Date.parse(machine.fetchedAt ?? '') >= window.openedAt;
      const state = hasFetched ? machine.state : 'allowed';
      return { ...machine, state, window: windowView(window, refused.get(machine.name)) };
    },
  };
}

function windowView({ openedAt, expiresAt, taken }: InstallWindow, other?: BootClient): WindowView {
  const view = { openedAt: iso(openedAt), expiresAt: iso(expiresAt) };
  if (!taken) return view;
  const refused =
    other && other.lastSeen >= openedAt
      ? { address: other.address, lastSeen: iso(other.lastSeen) }
      : undefined;
  return { ...view, takenBy: taken.address, takenAt: iso(taken.at), refused };
}

/** Says what would keep the machine from installing. Each can be fixed while the window is open. */
async function obstacles(
  machine: Machine,
  visible: Visible,
  options: WindowRouteOptions,
): Promise<string[]> {
  const { store, machines, revisions, endpoint, hasBootListener } = options;
  const warnings = [...endpoint().warnings];
  if (!hasBootListener) warnings.push('network boot is off; start the server with --boot-addr');
  if (!machine.mac && !machine.uuid) {
    warnings.push(`machine ${machine.name} has no mac or uuid, so network boot cannot identify it`);
  }
  // The row in force may still have the MAC of the hardware that the edit was to replace.
  const [error] = inventoryErrors(machines.inventory, [machine], visible);
  if (error) warnings.push(`the inventory's latest edit is not in force: ${error}`);
  const pool = store.index.pool(machine.pool);
  const render = pool && revisions.selectForMachine(pool, machine.name)?.render;
  if (!pool || !render) {
    return [...warnings, `pool ${machine.pool} has no payload, so its machines will wait in iPXE`];
  }
  const problem =
    rejection(machines.inventory, machine, visible) ??
    (await machines.checks.servedProblems([machine])).get(machine);
  if (problem) return [...warnings, `the machine will wait until this is fixed: ${problem}`];
  if (!(await machines.templates.get(pool, render)).files.some(isBootTemplate)) {
    warnings.push(
      `pool ${machine.pool} has no ${BOOT_TEMPLATE} in the revision that serves, so its machines will wait in iPXE`,
    );
  }
  return warnings;
}
