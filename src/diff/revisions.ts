import { asBuffer } from '../base/bytes.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import type { Config } from '../ignition/schema.ts';
import { OLDEST_SPEC } from '../ignition/spec.ts';
import type { Machine } from '../pools/machine.ts';
import { compareConfigs, idOf } from './configs.ts';
import { Describer } from './describer.ts';
import { compareRows, compareSettings, compareTemplates } from './inputs.ts';
import { MachineConfigs, type Side } from './machine-configs.ts';
import { compareMachines } from './machines.ts';
import type { Detail, Diff, Subject } from './schema.ts';

export interface RevisionContent {
  /** A valid payload. Without one, all that the other side has is added or removed. */
  payload?: Uint8Array | undefined;
  templates?: ConfigFile[] | undefined;
  /** The pool's machines. */
  machines?: Machine[] | undefined;
  /** Those of the pool's settings whose effect does not show in the payload. */
  settings?: Record<string, string> | undefined;
  /** Where the settings are written, if not in `pool.yaml`. */
  settingsName?: string | undefined;
  /** The parts of the payload that hold something from a Kubernetes Secret. */
  secretSubjects?: Subject[] | undefined;
  /** What the nodes of a pool with check-in get too, and so must fit each machine as well. */
  checkInConfig?: string | undefined;
}

/** These settings change what every node gets, though no payload that is compared shows it. */
const NODE_SETTINGS = ['url', 'checkIn'];
const EMPTY_PAYLOAD = Buffer.from(JSON.stringify({ ignition: { version: OLDEST_SPEC } }));

/** Says what changes on a node from one revision to another, and for which machines. */
export function diffRevisions(from: RevisionContent, to: RevisionContent, detail: Detail): Diff {
  const describer = new Describer(detail);
  const [before, after] = [sideOf(from), sideOf(to)];
  const samePayload = asBuffer(before.payload).equals(after.payload);
  const ofInputs = [
    ...compareTemplates(before.templates, after.templates, describer),
    ...compareRows(before.machines, after.machines, describer),
    ...compareSettings(from.settings, to.settings, describer, to.settingsName ?? from.settingsName),
  ];

  // What a machine gets follows from the payload and the above, so if those are equal it is not read.
  const names = after.machines.map(({ name }) => name);
  const configs: [MachineConfigs, MachineConfigs] | undefined =
    (!samePayload || ofInputs.length > 0) && before.machines.length + names.length > 0
      ? [new MachineConfigs(before), new MachineConfigs(after)]
      : undefined;
  const privacy = {
    paths: new Set(configs?.flatMap((one) => one.privatePaths())),
    subjects: new Set([from, to].flatMap((one) => one.secretSubjects?.map(idOf) ?? [])),
  };
  const shared = samePayload ? [] : compareConfigs(parse(before), parse(after), describer, privacy);
  const changes = [...shared, ...ofInputs];
  const machines =
    configs && changes.length > 0
      ? compareMachines(configs, shared, describer, privacy)
      : { affected: [], unaffected: names, machineGroups: [] };
  if (NODE_SETTINGS.some((name) => from.settings?.[name] !== to.settings?.[name])) {
    const affected = [...machines.affected, ...machines.unaffected];
    Object.assign(machines, { affected, unaffected: [] });
  }
  return { differs: changes.length > 0, samePayload, changes, ...machines };
}

/** Finds the parts of a payload that would be different without the pool's Secrets. */
export function secretSubjectsOf(
  payload: Uint8Array | undefined,
  withoutSecrets: Uint8Array | undefined,
): Subject[] {
  return diffRevisions({ payload: withoutSecrets }, { payload }, 'list').changes;
}

function sideOf(content: RevisionContent): Side {
  const { payload = EMPTY_PAYLOAD, templates = [], machines = [], checkInConfig } = content;
  return { payload, templates, machines, checkInConfig };
}

/** The payload is taken as plain JSON, since decoding it would drop the fields that are unknown. */
function parse({ payload }: Side): Config {
  return JSON.parse(new TextDecoder().decode(payload)) as Config;
}
