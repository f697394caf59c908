import { basename } from 'node:path';
import { digestOf } from '../base/digest.ts';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { sampleCheckInConfig } from '../check-in/unit.ts';
import { type Inventory, unreadableInventory } from '../machines/inventory/inventory.ts';
import type { InventoryOnDisk } from '../machines/progress.ts';
import { MachineService } from '../machines/service.ts';
import type { Store } from '../pools/store.ts';
import type { Settings } from '../settings/serve.ts';
import {
  followInventoryFile,
  type InventoryFile,
  readInventoryFile,
} from '../stores/directory/inventory-file.ts';
import type { TokenService } from '../tokens/service.ts';
import type { Shared } from './shared.ts';

/** Connects the machines to their file, which is parsed on a worker thread. */
export async function openMachines(
  settings: Settings,
  parts: { store: Store; tokens: TokenService },
  { tasks, log, namespaceOf }: Shared,
  closed: AbortSignal,
): Promise<MachineService> {
  function onDisk(file: InventoryFile): InventoryOnDisk {
    const name = basename(file.path);
    const digest = digestOf('problem' in file ? file.problem : file.bytes);
    const parse = async (): Promise<Inventory> => {
      if ('problem' in file) return unreadableInventory(name, file.problem);
      return tasks
        .parseInventory(name, file.bytes)
        .catch((error: unknown) => unreadableInventory(name, messageOf(error)));
    };
    return { digest, parse: async () => ({ ...(await parse()), digest }) };
  }

  async function* followFile(signal: AbortSignal): AsyncGenerator<Inventory | undefined> {
    for await (const file of followInventoryFile(settings, signal)) {
      yield file && (await onDisk(file).parse());
    }
  }

  async function readFile(): Promise<InventoryOnDisk | undefined> {
    const file = await readInventoryFile(settings);
    return file && onDisk(file);
  }

  const machines = await MachineService.open(
    {
      ...parts,
      engine: tasks,
      log,
      namespaceOf,
      followFile,
      readFile,
      checkInConfig: sampleCheckInConfig(),
    },
    closed,
  );
  // With no inventory to fall back on, an unreadable file is most likely a mistyped flag.
  if (settings.machines !== undefined && machines.inventory.digest === undefined) {
    const file = await readInventoryFile(settings);
    if (file && 'problem' in file) {
      throw new PilotlightError('BadSetting', `--machines ${file.path}: ${file.problem}`);
    }
  }
  return machines;
}
