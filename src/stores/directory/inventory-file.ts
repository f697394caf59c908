import { constants } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { causeOf, isAbsent } from '../../base/system-errors.ts';
import { pause } from '../../base/wait.ts';
import { MAX_CONFIG_BYTES, mebibytes } from '../../ignition/limits.ts';
import { StatSnapshot } from './stat-snapshot.ts';
import { SETTLE_MS } from './watched-folder.ts';

const DEFAULT_NAMES = ['machines.csv', 'machines.yaml', 'machines.yml'];

/** The settings that say where the inventory is: in the file, or else in the folder of pools. */
export interface InventoryPlace {
  machines?: string | undefined;
  pools?: string | undefined;
}

export type InventoryFile = { path: string; bytes: Buffer } | { path: string; problem: string };

export function isInventoryName(fileName: string): boolean {
  return DEFAULT_NAMES.includes(fileName);
}

/** Resolves to undefined if no file is named and the folder has none. Never rejects. */
export async function readInventoryFile(
  { machines, pools }: InventoryPlace,
  snapshot = new StatSnapshot(),
): Promise<InventoryFile | undefined> {
  if (machines !== undefined) return read(machines, snapshot);
  const found: string[] = [];
  for (const path of pools === undefined ? [] : DEFAULT_NAMES.map((name) => join(pools, name))) {
    const exists = await snapshot.stat(path).then(
      (stats) => !stats.isDirectory(),
      (error: unknown) => !isAbsent(error),
    );
    if (exists) found.push(path);
  }
  const [path, other] = found;
  if (path === undefined) return undefined;
  if (other === undefined) return read(path, snapshot);
  return { path, problem: `there is also ${basename(other)}; remove one, or give --machines` };
}

/** Yields the file as it is, and again after each change on which two reads agree. */
export async function* followInventoryFile(
  place: InventoryPlace,
  signal: AbortSignal,
): AsyncGenerator<InventoryFile | undefined> {
  let unconfirmed: { file: InventoryFile | undefined } | undefined;
  let isFirst = true;
  while (!signal.aborted) {
    const snapshot = new StatSnapshot();
    const settledBefore = Date.now() - SETTLE_MS;
    const file = await readInventoryFile(place, snapshot);
    const isOld = isFirst && snapshot.changedAtMs < settledBefore;
    const isSettled = isOld || isDeepStrictEqual(unconfirmed, { file });
    isFirst = false;
    unconfirmed = isSettled ? undefined : { file };
    if (isSettled) yield file;
    if (snapshot.size === 0) return;
    do await pause(SETTLE_MS, signal);
    while (isSettled && (await snapshot.isCurrent()) && !(signal.aborted as boolean));
  }
}

async function read(path: string, snapshot: StatSnapshot): Promise<InventoryFile> {
  try {
    const stats = await snapshot.stat(path);
    if (!stats.isFile()) return { path, problem: 'not a regular file' };
    if (stats.size > MAX_CONFIG_BYTES) {
      return { path, problem: `larger than the limit of ${mebibytes(MAX_CONFIG_BYTES)}` };
    }
    // Without O_NONBLOCK, a FIFO that has just taken the file's place would hang the read.
    const flag = constants.O_RDONLY | constants.O_NONBLOCK;
    return { path, bytes: await readFile(path, { flag }) };
  } catch (error) {
    if (!isAbsent(error)) snapshot.invalidate(path);
    return { path, problem: causeOf(error) };
  }
}
