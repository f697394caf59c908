import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { StateDirectory } from './state-directory.ts';

const TIMESTAMP_STEP_MS = 1000;

/** The records that a folder should hold, each in the file `NAME.json`. */
export interface ExpectedRecords {
  /** Only the keys count. The map may change at any time. */
  names: ReadonlyMap<string, unknown>;
  /** Returns undefined if the record has been deleted meanwhile. */
  textOf: (name: string) => string | undefined;
}

/** Has `state` write again any record of `folder` that is deleted behind the server's back. */
export function keepRecords(
  state: StateDirectory,
  folder: string,
  { names, textOf }: ExpectedRecords,
): void {
  // The folder is listed only if it has changed since the last complete search.
  let checkedChange: number | undefined;
  state.addRestorer(async () => {
    if (names.size === 0) return 0;
    const stats = await stat(join(state.path, folder)).catch(() => undefined);
    if (stats && stats.ctimeMs === checkedChange) return 0;
    // Timestamps are coarse, so a very recent one may also stand for a change that is yet to come.
    const settled = stats && Math.abs(Date.now() - stats.ctimeMs) > TIMESTAMP_STEP_MS;
    const present = new Set(await state.list(folder));
    let written = 0;
    for (const name of names.keys()) {
      if (present.has(`${name}.json`)) continue;
      written += await state.restoreFile(`${folder}/${name}.json`, () => textOf(name));
    }
    checkedChange = settled ? stats.ctimeMs : undefined;
    return written;
  });
}
