// Finds what changes for each machine. Only the entries that its templates touch are merged and
// compared, since for all others it has the pool's changes.
import { isDeepStrictEqual } from 'node:util';
import { composeConfigs } from '../ignition/compose.ts';
import { Diagnostics } from '../ignition/diagnostics.ts';
import { errorLines } from '../ignition/engine.ts';
import { type ConfigFile, isBootTemplate } from '../ignition/folder.ts';
import { checkNodes } from '../ignition/overlay/check-nodes.ts';
import { type Fragment, layersOver, readFragment } from '../ignition/overlay/fragment.ts';
import { entriesOf, type List, LISTS, WHOLE_SECTIONS } from '../ignition/overlay/lists.ts';
import { readPayload } from '../ignition/payload.ts';
import type { Config } from '../ignition/schema.ts';
import type { Fields } from '../ignition/shape.ts';
import { OLDEST_SPEC } from '../ignition/spec.ts';
import { scanPlaceholders } from '../ignition/templates/placeholders.ts';
import { TemplateSet } from '../ignition/templates/template-set.ts';
import { decodeText } from '../ignition/text.ts';
import type { Machine } from '../pools/machine.ts';
import { encodeTemplates } from '../pools/templates.ts';
import { compareConfigs, kindOf, privateDirectoriesOf } from './configs.ts';
import type { Describer } from './describer.ts';
import { MachineGroups } from './machine-groups.ts';
import type { Change, Diff, MachineGroup, Subject } from './schema.ts';

export interface Side {
  payload: Uint8Array;
  templates: ConfigFile[];
  machines: Machine[];
}

const NO_FRAGMENT: Fragment = { configs: [], replacesHostname: false };

/** `shared` are the changes between the two payloads. */
export function compareMachines(
  from: Side,
  to: Side,
  shared: Change[],
  describer: Describer,
): Pick<Diff, 'affected' | 'unaffected' | 'machineGroups'> {
  const [before, after] = [new MachineConfigs(from), new MachineConfigs(to)];
  const privateDirectories = privateDirectoriesOf(before.base, after.base);
  const sharedById = new Map(shared.map((change) => [idOf(change), change]));
  const oldRows = new Map(from.machines.map((machine) => [machine.name, machine]));
  const onlyEntriesDiffer =
    shared.every(({ kind }) => kind !== 'section') &&
    encodeTemplates(from.templates).equals(encodeTemplates(to.templates));
  const overlays = to.machines.map((machine) => ({ machine }));
  const findings = checkNodes(to.payload, to.templates, overlays);

  const [affected, unaffected]: [string[], string[]] = [[], []];
  const groups = new MachineGroups();
  for (const [position, machine] of to.machines.entries()) {
    const oldRow = oldRows.get(machine.name);
    oldRows.delete(machine.name);
    const errors = errorLines(findings[position] ?? []);
    const own = errors.length > 0 ? { changes: [], overridden: [] } : departures(oldRow, machine);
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
    const changes = compareConfigs(oldConfig, config, describer, privateDirectories);
    const changed = new Set(changes.map(idOf));
    return {
      changes: changes.filter((one) => !isDeepStrictEqual(one, sharedById.get(idOf(one)))),
      overridden: touchedChanges.filter((subject) => !changed.has(idOf(subject))),
    };
  }
}

/** One revision, read once for all its machines. */
class MachineConfigs {
  readonly base: Config;
  readonly #templates: TemplateSet;
  readonly #positions: Map<List, Map<string, number>>;
  readonly #bootScript: string;
  readonly #bootVariables: string[];

  constructor({ payload, templates }: Side) {
    const base = readPayload(payload, new Diagnostics()) ?? { ignition: { version: OLDEST_SPEC } };
    const positionsIn = (list: List) =>
      new Map(entriesOf(base, list).map((entry, position) => [list.key(entry), position]));
    this.base = base;
    this.#positions = new Map(LISTS.map((list) => [list, positionsIn(list)]));
    this.#templates = new TemplateSet(templates);
    const scripts = templates.filter(isBootTemplate);
    this.#bootScript = scripts.map(({ bytes }) => decodeText(bytes)).join('');
    this.#bootVariables = scanPlaceholders(this.#bootScript).flatMap((one) =>
      one.kind === 'variable' ? one.name : [],
    );
  }

  /** A machine that is not in this revision's inventory is taken for an ordinary node. */
  fragment(machine: Machine | undefined): Fragment {
    return machine ? readFragment({ machine }, this.#templates, new Diagnostics()) : NO_FRAGMENT;
  }

  /** Merges a fragment over the touched entries of the payload, and gives the result as JSON has it. */
  excerpt(touched: Map<List, Set<string>>, fragment: Fragment): Config {
    const { ignition, kernelArguments } = this.base;
    const config: Config = { ignition, kernelArguments };
    for (const [list, keys] of touched) {
      const entries = entriesOf(this.base, list);
      const positions = [...keys].flatMap((key) => this.#positions.get(list)?.get(key) ?? []);
      const section = (config[list.section] ??= {}) as Fields;
      section[list.name] = positions.sort((a, b) => a - b).map((position) => entries[position]);
    }
    const merged = composeConfigs(layersOver([config], fragment), new Diagnostics());
    return JSON.parse(JSON.stringify(merged)) as Config;
  }

  /** What a machine's boot script is made from. */
  bootInputs({ variables }: Machine): unknown[] {
    return [this.#bootScript, ...this.#bootVariables.map((name) => variables[name])];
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

function idOf({ kind, name }: Subject): string {
  return `${kind} ${name}`;
}
