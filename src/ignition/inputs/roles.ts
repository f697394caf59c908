import { compareText } from '../../base/compare.ts';
import type { Diagnostics } from '../diagnostics.ts';
import type { Input } from './kinds.ts';

export interface RoleOptions {
  /** Which MachineConfig roles to use. */
  roles?: string[];
  /** Without `roles`, it chooses among several. */
  folderName?: string;
}

/** Roles that do not build on `worker`, as a custom role does. */
const CONTROL_PLANE_ROLES = ['master', 'arbiter'];

/** The inputs of the chosen roles and those without a role, in the order in which they merge. */
export function selectInputs(inputs: Input[], options: RoleOptions, review: Diagnostics): Input[] {
  const present = new Set(inputs.flatMap(({ role }) => role ?? []));
  const chosen = chooseRoles(present, options, review);
  const selected = inputs.filter(({ role, place }) => {
    if (role === undefined || chosen.has(role)) return true;
    review.warn(place, 'role-skipped', `skipped: this MachineConfig is for the role ${role}`);
    return false;
  });

  const names = new Set<string>();
  for (const { name, role, place } of selected.filter(({ kind }) => kind === 'machine-config')) {
    // A slip in the label would otherwise hand one role's files to another without a word.
    if (role === undefined && present.size > 0) {
      const message = 'has no role label, unlike other MachineConfigs, so every role gets it';
      review.warn(place, 'role-missing', message);
    }
    if (names.has(name)) {
      const message = 'another MachineConfig has this name; both are merged, unlike in a cluster';
      review.warn(place.at('metadata', 'name'), 'repeated-name', message);
    }
    names.add(name);
  }

  const hasWorker = chosen.has('worker') && present.has('worker');
  const rank = ({ role = 'worker' }: Input) => Number(hasWorker && role !== 'worker');
  return selected.sort((a, b) => rank(a) - rank(b) || compareText(a.name, b.name));
}

function chooseRoles(
  present: Set<string>,
  { roles = [], folderName = '' }: RoleOptions,
  review: Diagnostics,
): Set<string> {
  const listed = [...present].sort().slice(0, 10).join(', ');
  if (roles.length > 0) {
    const absent = present.size > 0 ? roles.filter((role) => !present.has(role)) : [];
    const message = `no MachineConfig has the role ${absent.join(' or ')}; there are ${listed}`;
    if (absent.length === roles.length) review.error(undefined, 'role-not-found', message);
    else if (absent.length > 0) review.warn(undefined, 'role-not-found', message);
    return new Set(roles);
  }
  if (present.size <= 1) return present;
  if (present.has(folderName)) {
    return new Set(
      CONTROL_PLANE_ROLES.includes(folderName) ? [folderName] : ['worker', folderName],
    );
  }
  const advice = 'set roles in pool.yaml, pass --roles, or name the folder after one';
  review.error(undefined, 'several-roles', `MachineConfigs have the roles ${listed}: ${advice}`);
  return present;
}
