import type { Scope } from '../diagnostics.ts';
import type { Config, Unit } from '../schema.ts';
import { locationOf } from '../syntax/source-location.ts';
import { readUnitFile } from '../syntax/unit-file.ts';
import { nodesOf } from './nodes.ts';

const UNIT_SUFFIX =
  /\.(service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope)$/;

export function checkUnits({ systemd, storage }: Config, scope: Scope): void {
  const written = new Set<string>();
  for (const unit of systemd?.units ?? []) {
    const { name = '', dropins = [] } = unit;
    if (!UNIT_SUFFIX.test(name)) {
      const message = 'must end in a unit type, such as .service, .timer or .mount';
      scope.error(locationOf(unit, 'name'), 'unknown-unit-type', message);
    }
    checkContents(unit, scope);
    for (const path of unitPaths(unit)) written.add(path);

    for (const dropin of dropins) {
      if (!dropin.name?.endsWith('.conf')) {
        scope.error(locationOf(dropin, 'name'), 'dropin-not-conf', 'must end in .conf');
      }
      checkContents(dropin, scope);
    }
  }

  for (const node of nodesOf(storage)) {
    if (written.has(node.path ?? '')) {
      const message = 'a unit or drop-in in systemd.units is written to the same path';
      scope.error(locationOf(node, 'path'), 'path-of-unit', message);
    }
  }
}

/** The paths that a unit and its drop-ins are written to. */
export function unitPaths({ name = '', contents, dropins = [] }: Unit): string[] {
  const path = `/etc/systemd/system/${name}`;
  const written = dropins.filter((dropin) => dropin.contents);
  return [
    ...(contents ? [path] : []),
    ...written.map((dropin) => `${path}.d/${dropin.name ?? ''}`),
  ];
}

function checkContents(unit: Unit, scope: Scope): void {
  if (!unit.contents) return;
  const { problem, installs } = readUnitFile(unit.contents);
  if (problem) scope.error(locationOf(unit, 'contents'), 'invalid-unit', problem);
  else if (unit.enabled && !installs) {
    const message = 'has no effect, because the unit has no [Install] section';
    scope.warn(locationOf(unit, 'enabled'), 'no-install-section', message);
  }
}
