// Finds what changes for each machine. Only the entries that its templates touch are merged and
// compared, since for all others it has the pool's changes.
import { isDeepStrictEqual } from 'node:util';
import { checkNodes } from '../ignition/overlay/check-nodes.ts';
import { entriesOf, type List, LISTS, WHOLE_SECTIONS } from '../ignition/overlay/lists.ts';
import type { Config } from '../ignition/schema.ts';
import type { Machine } from '../pools/machine.ts';
import { problemOfNode } from '../pools/node-problem.ts';
import { encodeTemplates } from '../pools/templates.ts';
import { compareConfigs, idOf, kindOf, type Privacy } from './configs.ts';
import type { Describer } from './describer.ts';
import type { MachineConfigs } from './machine-configs.ts';
import { MachineGroups } from './machine-groups.ts';
import type { Change, Diff, MachineGroup, Subject } from './schema.ts';

/** `shared` are the changes between the two payloads. */
export function compareMachines(
  [before, after]: [MachineConfigs, MachineConfigs],
  shared: Change[],
  describer: Describer,
  privacy: Privacy,
): Pick<Diff, 'affected' | 'unaffected' | 'machineGroups'> {
  const [from, to] = [before.side, after.side];
  const hasSecretTemplate = [...from.templates, ...to.templates].some((file) => file.isSecret);
  const sharedById = new Map(shared.map((change) => [idOf(change), change]));
  const oldRows = new Map(from.machines.map((machine) => [machine.name, machine]));
  const onlyEntriesDiffer =
    shared.every(({ kind }) => kind !== 'section') &&
    encodeTemplates(from.templates).equals(encodeTemplates(to.templates));
  const overlays = to.machines.map((machine) => ({ machine, extra: to.checkInConfig }));
  const findings = checkNodes(to.payload, to.templates, overlays);

  const [affected, unaffected]: [string[], string[]] = [[], []];
  const groups = new MachineGroups();
  for (const [position, machine] of to.machines.entries()) {
    const oldRow = oldRows.get(machine.name);
    oldRows.delete(machine.name);
    const { errors, getsConfig } = problemOfNode(findings[position] ?? []);
    const own = getsConfig ? departures(oldRow, machine) : { changes: [], overridden: [] };
    const isAffected =
      !oldRow ||
      errors.length > 0 ||
      own.changes.length > 0 ||
      own.overridden.length < shared.length ||
      !isDeepStrictEqual(before.bootInputs(oldRow), after.bootInputs(machine));
    (isAffected ? affected : unaffected).push(machine.name);
    groups.add(machine.name, { ...own, errors });
  }
  return {
    affected: [...affected, ...oldRows.keys()],
    unaffected,
    machineGroups: groups.list(),
  };

  function departures(
    oldRow: Machine | undefined,
    row: Machine,
  ): Pick<MachineGroup, 'changes' | 'overridden'> {
    const fragment = after.fragment(row);
    const isSameFragment = onlyEntriesDiffer && isDeepStrictEqual(oldRow, row);
    const oldFragment = isSameFragment ? fragment : before.fragment(oldRow);
    const touched = touchedBy([...oldFragment.configs, ...fragment.configs]);
    const touchedChanges = subjectsOf(touched).filter((subject) => sharedById.has(idOf(subject)));
    // The same fragment over the same entries gives the same result, so neither side is merged.
    if (isSameFragment && touchedChanges.length === 0) return { changes: [], overridden: [] };

    const oldConfig = before.excerpt(touched, oldFragment);
    const config = after.excerpt(touched, fragment);
    const changes = compareConfigs(oldConfig, config, describer, privacy);
    const changed = new Set(changes.map(idOf));
    const own = changes.filter((one) => !isDeepStrictEqual(one, sharedById.get(idOf(one))));
    return {
      changes: hasSecretTemplate ? own.map((one) => describer.conceal(one)) : own,
      overridden: touchedChanges.filter((subject) => !changed.has(idOf(subject))),
    };
  }
}

/** The keys that configs set in each list. A file, a directory and a link displace each other. */
function touchedBy(configs: Config[]): Map<List, Set<string>> {
  const keysIn = (list: List) => configs.flatMap((config) => entriesOf(config, list).map(list.key));
  const paths = new Set(LISTS.filter((list) => list.holdsNodes).flatMap(keysIn));
  return new Map(LISTS.map((list) => [list, list.holdsNodes ? paths : new Set(keysIn(list))]));
}

function subjectsOf(touched: Map<List, Set<string>>): Subject[] {
  return [
    ...[...touched].flatMap(([list, keys]) =>
      [...keys].map((name) => ({ kind: kindOf(list), name })),
    ),
    ...WHOLE_SECTIONS.map((name): Subject => ({ kind: 'section', name })),
  ];
}
