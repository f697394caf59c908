import { compareText } from '../base/compare.ts';
import { PilotlightError } from '../base/errors.ts';
import { actionOf } from '../diff/describer.ts';
import { keysOfBoth } from '../diff/fields.ts';
import { diffRevisions } from '../diff/revisions.ts';
import type { Detail } from '../diff/schema.ts';
import { type Finding, formatFinding } from '../ignition/finding.ts';
import { type DiffOutput, printDiff } from './diff-output.ts';
import { isOnePool, openSides, readAll, readOne, type Side } from './diff-sides.ts';
import type { LocalSettings } from './local-revisions.ts';
import { isUnread } from './manifests/includes.ts';
import { print, printJson, printStderr } from './output.ts';

const NOT_COMPARED = ['not-merged', 'repeated-object'];

type Settings = LocalSettings & DiffOutput & { showSecrets: boolean };

/** Prints the diff of two paths. Resolves to whether they differ, or to undefined if one is invalid. */
export async function diffLocal(
  oldPath: string,
  newPath: string,
  settings: Settings,
): Promise<boolean | undefined> {
  const detail = settings.showSecrets ? 'secrets' : 'masked';
  const [oldSide, newSide] = await openSides(oldPath, newPath);
  const single = [oldSide, newSide].find(isOnePool);
  if (!single) return diffAllPools(oldSide, newSide, settings, detail);
  const whole = [oldSide, newSide].find(({ kind }) => kind === 'pools');
  if (whole) {
    const message = `${single.path} is one pool, but ${whole.path} has no config directly in it; name two pools, or two folders of pools`;
    throw new PilotlightError('BadSetting', message);
  }

  const from = await readOne(oldSide, newSide, settings);
  const to = await readOne(newSide, oldSide, settings);
  if (!reportFindings([...from.findings, ...to.findings])) return undefined;
  const diff = diffRevisions(from, to, detail);
  printDiff(diff, settings);
  return diff.differs;
}

async function diffAllPools(
  oldSide: Side,
  newSide: Side,
  settings: Settings,
  detail: Detail,
): Promise<boolean | undefined> {
  const from = await readAll(oldSide, newSide, settings);
  const to = await readAll(newSide, oldSide, settings);
  const names = keysOfBoth(from.pools, to.pools).sort(compareText);
  if (names.length === 0) {
    throw new PilotlightError(
      'BadSetting',
      `neither ${oldSide.path} nor ${newSide.path} holds a pool`,
    );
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

/** Prints the errors, and names what is not compared. Returns whether all is valid. */
function reportFindings(findings: Finding[]): boolean {
  const shown = findings.filter(
    (one) => one.severity === 'error' || NOT_COMPARED.includes(one.code) || isUnread(one),
  );
  printStderr(...new Set(shown.map(formatFinding)));
  return shown.every(({ severity }) => severity !== 'error');
}
