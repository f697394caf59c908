// Makes a status that is about the inputs as they are now, and not as they were last noticed.
import { isDeepStrictEqual } from 'node:util';
import { ignoreLost, messageOf, PilotlightError } from '../../base/errors.ts';
import { unlessAborted } from '../../base/wait.ts';
import { summarizeProblems } from '../../machines/checks.ts';
import { inventoryInputs, type InventoryOnDisk } from '../../machines/progress.ts';
import type { MachineService } from '../../machines/service.ts';
import type { Gather } from '../../nodes/observations.ts';
import type { Store } from '../../pools/store.ts';
import type { FitCheck } from '../../render/publish.ts';
import type { RevisionService } from '../../revisions/service.ts';
import type { Visible } from './route.ts';
import type { PoolList } from './schemas.ts';
import { inventoryErrors, rejection } from './visible-inventory.ts';

/** The command line gives up on a call after 30 s. */
const READ_TIMEOUT_MS = 10_000;

export interface GateOptions {
  store: Pick<Store, 'index' | 'readSources'>;
  gather: Gather;
  machines: MachineService;
  revisions: RevisionService;
  checkFit: FitCheck;
  visible: () => Promise<Visible>;
}

/**
 * Returns what `describe` gives once one pool's inputs, or those of all, have been read anew and the
 * inventory has been judged. Until that is so, it rejects with `Unavailable`.
 */
export async function syncedStatus(
  options: GateOptions,
  pool: string | undefined,
  describe: () => Promise<PoolList>,
): Promise<PoolList> {
  const { machines } = options;
  const { inventory, report } = machines;
  await readSources(options, pool);
  const before = await describe();
  await requireFit(options, before);
  const file = await machines.readFile();
  if (!file && inventory.digest === undefined && inventory.errors.length === 0) return before;

  // An error may be about another pool, which the same commit has added.
  if (pool !== undefined && inventory.errors.length > 0) await readSources(options, undefined);
  const hadErrors = inventory.errors.length > 0;
  await requireJudged(options, file);
  // Another replica may have stored its verdict just now.
  await readSources(options, pool);
  await inventory.load();
  const after = await describe();
  // A render that was published meanwhile has the inventory judged again.
  const states = ({ pools }: PoolList) => pools.map(({ name, state }) => [name, state]);
  const isStable = hadErrors === inventory.errors.length > 0 && report.isCurrent;
  if (!isStable || !isDeepStrictEqual(states(before), states(after))) throw notJudgedYet();
  return { ...after, inventoryProblems: await inventoryProblems(options, pool, file) };
}

/** Check-in is no input of a render, so a pool that has just turned it on still counts as ready. */
async function requireFit(
  { store, revisions, checkFit }: GateOptions,
  { pools }: PoolList,
): Promise<void> {
  for (const { name, state } of pools) {
    const pool = state === 'ready' ? store.index.pool(name) : undefined;
    const latest = pool && revisions.settledRender(pool);
    const misfit = latest && (await checkFit(pool, latest).catch(ignoreLost));
    if (misfit) throw new PilotlightError('Unavailable', `pool ${name}: ${misfit.message}`);
  }
}

/** Another team's pools are not read, so they can neither hold up the caller nor be named to it. */
async function readSources(
  { store, visible }: GateOptions,
  pool: string | undefined,
): Promise<void> {
  const isWanted = pool === undefined ? (await visible()).hasPool : undefined;
  const signal = AbortSignal.timeout(READ_TIMEOUT_MS);
  await unlessAborted(store.readSources(pool, signal, isWanted), signal).catch((error: unknown) => {
    const cause = signal.aborted ? 'they keep changing, or are slow to read' : messageOf(error);
    throw new PilotlightError('Unavailable', `the inputs have not been read yet: ${cause}`);
  });
}

async function requireJudged(
  { store, gather, machines }: GateOptions,
  file: InventoryOnDisk | undefined,
): Promise<void> {
  const { items: leaders } = await gather('inventory');
  const inputs = inventoryInputs(file?.digest, store.index);
  if (leaders.some(({ judged }) => judged === inputs)) return;
  if (leaders.length > 0) throw notJudgedYet();

  // A leader that is older, or out of reach, cannot say. A file that is in force needs no verdict.
  const { rows = [], findings = [] } = (await file?.parse()) ?? {};
  const wanted = rows.map(({ machine }) => store.index.machines.intern(machine));
  const isInForce =
    findings.length === 0 &&
    machines.inventory.problems() === undefined &&
    isDeepStrictEqual(wanted, [...store.index.machines.all()]);
  if (isInForce) return;
  const message = 'the inventory is not in force as it was saved, and no leader has said why';
  throw new PilotlightError('Unavailable', message);
}

/** An error in the file concerns every pool. A row concerns the pools that it leaves and joins. */
async function inventoryProblems(
  options: GateOptions,
  pool: string | undefined,
  file: InventoryOnDisk | undefined,
): Promise<string[] | undefined> {
  const { inventory, report } = options.machines;
  const visible = await options.visible();
  const inForce = options.store.index.machines.all();
  const inFile = inventory.rejected.size > 0 ? ((await file?.parse())?.rows ?? []) : [];
  const concerned = [...inForce, ...inFile.map(({ machine }) => machine)].filter(
    (machine) => machine.pool === (pool ?? machine.pool) && visible.hasPool(machine.pool),
  );
  const causes = concerned.flatMap(
    (machine) => rejection(inventory, machine, visible) ?? report.problemOf(machine) ?? [],
  );
  const ofRows = causes.length > 0 ? [summarizeProblems([...new Set(causes)], 'row')] : [];
  const lines = [...inventoryErrors(inventory, concerned, visible), ...ofRows];
  return lines.length > 0 ? lines : undefined;
}

function notJudgedYet(): PilotlightError {
  return new PilotlightError('Unavailable', 'the inventory has not been judged yet');
}
