import { compareText } from '../base/compare.ts';
import { PilotlightError } from '../base/errors.ts';
import { actionOf } from '../diff/describer.ts';
import { keysOfBoth } from '../diff/fields.ts';
import { diffRevisions } from '../diff/revisions.ts';
import type { Detail } from '../diff/schema.ts';
import { type Finding, formatFinding } from '../ignition/finding.ts';
import { type DiffOutput, printDiff } from './diff-output.ts';
import { isPoolsFolder, type LocalSettings, readOne, readPools } from './local-revisions.ts';
import { print, printJson, printStderr } from './output.ts';

type Settings = LocalSettings & DiffOutput & { showSecrets: boolean };

/** Prints the diff of two paths. Resolves to whether they differ, or to undefined if one is invalid. */
export async function diffLocal(
  oldPath: string,
  newPath: string,
  settings: Settings,
): Promise<boolean | undefined> {
  const detail = settings.showSecrets ? 'secrets' : 'masked';
  const [isOldWhole, isNewWhole] = [await isPoolsFolder(oldPath), await isPoolsFolder(newPath)];
  if (isOldWhole !== isNewWhole) {
    const [whole, single] = isOldWhole ? [oldPath, newPath] : [newPath, oldPath];
    const message = `${single} is one pool, but ${whole} has no config directly in it; name two pools, or two folders of pools`;
    throw new PilotlightError('BadSetting', message);
  }
  if (isOldWhole) return diffPoolsFolders(oldPath, newPath, settings, detail);

  const from = await readOne(oldPath, newPath, settings);
  const to = await readOne(newPath, oldPath, settings);
  if (!reportFindings([...from.findings, ...to.findings])) return undefined;
  const diff = diffRevisions(from, to, detail);
  printDiff(diff, settings);
  return diff.differs;
}

async function diffPoolsFolders(
  oldPath: string,
  newPath: string,
  settings: Settings,
  detail: Detail,
): Promise<boolean | undefined> {
  const [from, to] = [await readPools(oldPath, settings), await readPools(newPath, settings)];
  const names = keysOfBoth(from.pools, to.pools).sort(compareText);
  if (names.length === 0) {
    throw new PilotlightError('BadSetting', `neither ${oldPath} nor ${newPath} holds a pool`);
  }
  const parts = [from, ...from.pools.values(), to, ...to.pools.values()];
  if (!reportFindings(parts.flatMap(({ findings }) => findings))) return undefined;

  const pools = names.map((name) => {
    const [before, after] = [from.pools.get(name), to.pools.get(name)];
    const diff = diffRevisions(before ?? {}, after ?? {}, detail);
    const action = actionOf(before, after);
    const differs = diff.differs || action !== 'changed';
    return { name, action: differs ? action : 'unchanged', ...diff, differs };
  });
  const changed = pools.filter(({ differs }) => differs);
  if (settings.json) printJson({ differs: changed.length > 0, pools });
  else {
    for (const pool of changed) {
      print(`== ${pool.action} pool ${pool.name}`);
      printDiff(pool, settings);
      print('');
    }
    print(
      changed.length > 0
        ? `Pools that differ: ${changed.length} of ${pools.length}.`
        : 'No changes.',
    );
  }
  return changed.length > 0;
}

/** Prints the errors, and names the pools that only a server can render. Returns whether all is valid. */
function reportFindings(findings: Finding[]): boolean {
  const shown = findings.filter(
    ({ severity, code }) => severity === 'error' || code === 'not-merged',
  );
  printStderr(...new Set(shown.map(formatFinding)));
  return shown.every(({ severity }) => severity !== 'error');
}
