import { asBuffer } from '../base/bytes.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import type { Config } from '../ignition/schema.ts';
import { OLDEST_SPEC } from '../ignition/spec.ts';
import type { Machine } from '../pools/machine.ts';
import { compareConfigs } from './configs.ts';
import { Describer } from './describer.ts';
import { compareRows, compareSettings, compareTemplates } from './inputs.ts';
import { compareMachines, type Side } from './machines.ts';
import type { Detail, Diff } from './schema.ts';

export interface RevisionContent {
  /** A valid payload. Without one, all that the other side has is added or removed. */
  payload?: Uint8Array | undefined;
  templates?: ConfigFile[] | undefined;
  /** The pool's machines. */
  machines?: Machine[] | undefined;
  /** Those of the pool's settings whose effect does not show in the payload. */
  settings?: Record<string, string> | undefined;
}

/** These settings change what every node gets, though no payload that is compared shows it. */
const NODE_SETTINGS = ['url', 'checkIn'];
const EMPTY_PAYLOAD = Buffer.from(JSON.stringify({ ignition: { version: OLDEST_SPEC } }));

/** Says what changes on a node from one revision to another, and for which machines. */
export function diffRevisions(from: RevisionContent, to: RevisionContent, detail: Detail): Diff {
  const describer = new Describer(detail);
  const [before, after] = [sideOf(from), sideOf(to)];
  const samePayload = asBuffer(before.payload).equals(after.payload);
  const shared = samePayload ? [] : compareConfigs(parse(before), parse(after), describer);
  const changes = [
    ...shared,
    ...compareTemplates(before.templates, after.templates, describer),
    ...compareRows(before.machines, after.machines, describer),
    ...compareSettings(from.settings, to.settings, describer),
  ];

  // What a machine gets follows from the above, so its configs need no reading if that is equal.
  const names = after.machines.map(({ name }) => name);
  const machines =
    changes.length > 0 && before.machines.length + names.length > 0
      ? compareMachines(before, after, shared, describer)
      : { affected: [], unaffected: names, machineGroups: [] };
  if (NODE_SETTINGS.some((name) => from.settings?.[name] !== to.settings?.[name])) {
    const affected = [...machines.affected, ...machines.unaffected];
    Object.assign(machines, { affected, unaffected: [] });
  }
  return { differs: changes.length > 0, samePayload, changes, ...machines };
}

function sideOf({ payload = EMPTY_PAYLOAD, templates = [], machines = [] }: RevisionContent): Side {
  return { payload, templates, machines };
}

/** The payload is taken as plain JSON, since decoding it would drop the fields that are unknown. */
function parse({ payload }: Side): Config {
  return JSON.parse(new TextDecoder().decode(payload)) as Config;
}
