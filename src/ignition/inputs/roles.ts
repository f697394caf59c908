import { compareText } from '../../base/compare.ts';
import type { Report } from '../diagnostics.ts';
import { IN_POOL_SETTINGS, STANDARD_ROLES } from '../folder.ts';
import type { Input } from './kinds.ts';
import { checkRendered, renderedPoolOf, sortOutRendered } from './rendered.ts';

export interface RoleOptions {
  /** Which MachineConfig roles to use. */
  roles?: string[];
  /** If `roles` is unset, the folder's name selects among several roles, and must not contradict one. */
  folderName?: string;
}

/** Roles that do not build on `worker`, as a custom role does. */
const CONTROL_PLANE_ROLES = ['master', 'arbiter'];

/** Returns the inputs that have a chosen role or no role, in merge order. */
export function selectInputs(all: Input[], options: RoleOptions, report: Report): Input[] {
  const inputs = sortOutRendered(all, report);
  const present = new Map(
    inputs.flatMap(({ role, location }) => (role ? [[role, location.quote(role)]] : [])),
  );
  const chosen = chooseRoles(present, options, report);
  const selected = inputs.filter(({ role, location }) => {
    if (role === undefined || chosen.has(role)) return true;
    const message = `skipped: this MachineConfig is for the role ${location.quote(role)}`;
    report.warn(location, 'role-skipped', message);
    return false;
  });

  checkRendered(selected, options.roles?.length ? undefined : options.folderName, report);

  const isLabelled = inputs.some((input) => input.role !== undefined && !renderedPoolOf(input));
  const names = new Set<string>();
  for (const { name, role, location } of selected.filter(({ kind }) => kind === 'machine-config')) {
    // A misspelt label would otherwise silently give one role's files to another.
    if (role === undefined && isLabelled) {
      const message = 'has no role label, unlike other MachineConfigs, so every role gets it';
      report.warn(location, 'role-missing', message);
    }
    if (names.has(name)) {
      const message = 'another MachineConfig has this name; both are merged, unlike in a cluster';
      report.warn(location.at('metadata', 'name'), 'repeated-name', message);
    }
    names.add(name);
  }

  const hasWorker = chosen.has('worker') && present.has('worker');
  const rank = ({ role = 'worker' }: Input) => Number(hasWorker && role !== 'worker');
  return selected.sort(
    (a, b) => (a.layer ?? 0) - (b.layer ?? 0) || rank(a) - rank(b) || compareText(a.name, b.name),
  );
}

/** `present` has each role that occurs, with its name as findings may show it. */
function chooseRoles(
  present: Map<string, string>,
  { roles = [], folderName = '' }: RoleOptions,
  report: Report,
): Set<string> {
  const listed = [...present.values()].sort().slice(0, 10).join(', ');
  if (roles.length > 0) {
    const absent = present.size > 0 ? roles.filter((role) => !present.has(role)) : [];
    const message = `no MachineConfig has the role ${absent.join(' or ')}; there are ${listed}`;
    if (absent.length === roles.length) report.error(undefined, 'role-not-found', message);
    else if (absent.length > 0) report.warn(undefined, 'role-not-found', message);
    return new Set(roles);
  }
  if (present.size <= 1) {
    for (const [role, shown] of present) checkOnlyRole(role, shown, folderName, report);
    return new Set(present.keys());
  }
  if (present.has(folderName)) {
    const isControlPlane = CONTROL_PLANE_ROLES.includes(folderName);
    return new Set(isControlPlane ? [folderName] : ['worker', folderName]);
  }
  const advice = `set roles ${IN_POOL_SETTINGS}, pass --roles, or name the pool after one`;
  report.error(undefined, 'several-roles', `MachineConfigs have the roles ${listed}: ${advice}`);
  return new Set(present.keys());
}

/** A folder that is named after a standard role should not hold only another role's configs. */
function checkOnlyRole(role: string, shown: string, folderName: string, report: Report): void {
  if (role === folderName || !STANDARD_ROLES.includes(folderName)) return;
  const message =
    `the pool is named ${folderName}, but its MachineConfigs are for the role ${shown}; ` +
    `if that is meant, set roles: [${shown}] ${IN_POOL_SETTINGS}`;
  // The nodes of a custom role are workers too.
  const isCustomWorker = folderName === 'worker' && !STANDARD_ROLES.includes(role);
  report[isCustomWorker ? 'warn' : 'error'](undefined, 'wrong-role', message);
}
