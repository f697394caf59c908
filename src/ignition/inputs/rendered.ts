import type { Report } from '../diagnostics.ts';
import { STANDARD_ROLES } from '../folder.ts';
import type { Input } from './kinds.ts';

/** A cluster names each merge of a pool's MachineConfigs so, and keeps the outdated ones. */
const RENDERED_NAME = /^rendered-([\w.-]{1,63})-[\da-f]{32}$/;

/**
 * Sorts out the rendered configs in a dump of a cluster. Beside the MachineConfigs that it was made
 * from, a rendered config is skipped. Otherwise it stays, with the role that its name gives.
 */
export function sortOutRendered(inputs: Input[], report: Report): Input[] {
  const machineConfigs = inputs.filter(({ kind }) => kind === 'machine-config');
  const rendered = machineConfigs.filter((input) => renderedPoolOf(input));
  if (rendered.length === 0 || machineConfigs.length === 1) return inputs;

  const sources = machineConfigs.filter((input) => !renderedPoolOf(input));
  const hasClusterBase = sources.some(({ name }) => /^00-(master|worker|arbiter)$/.test(name));
  const listsWithSources = new Set(sources.map(listOf).filter(Boolean));
  return inputs.flatMap((input) => {
    const pool = renderedPoolOf(input);
    if (!pool) return input;
    if (hasClusterBase || listsWithSources.has(listOf(input))) {
      const message = 'skipped: a cluster rendered this from other MachineConfigs, which are used';
      report.warn(input.location, 'rendered-skipped', message);
      return [];
    }
    const givesRole = rendered.length > 1 || STANDARD_ROLES.includes(pool);
    return givesRole ? { ...input, role: input.role ?? pool } : input;
  });
}

/** Reports a rendered config in another role's folder, and several, of which only one is current. */
export function checkRendered(
  selected: Input[],
  folderName: string | undefined,
  report: Report,
): void {
  const [first, ...others] = selected.filter((input) => renderedPoolOf(input));
  if (!first) return;
  const pool = renderedPoolOf(first);
  if (!first.role && pool !== folderName && STANDARD_ROLES.includes(folderName ?? '')) {
    const message = `the pool is named ${folderName ?? ''}, but this was rendered for ${first.location.quote(pool ?? '')}`;
    report.warn(first.location, 'wrong-role', message);
  }
  for (const { name, location } of others) {
    const names = `${location.quote(name)} and ${first.location.quote(first.name)}`;
    const message = `${names} are each a whole rendered config; keep only one`;
    if (name !== first.name) report.error(location, 'several-rendered', message);
  }
}

export function renderedPoolOf({ kind, name }: Input): string | undefined {
  return kind === 'machine-config' ? RENDERED_NAME.exec(name)?.[1] : undefined;
}

/** The file, if the input is an item of a `List`, as `oc get` prints one. */
function listOf({ location }: Input): string | undefined {
  const { file, path } = location.locate();
  return path ? file : undefined;
}
