// Compares what a pool has besides its payload: its templates, its machines' rows and its settings.
import { type ConfigFile, isBootTemplate, SETTINGS_FILE } from '../ignition/folder.ts';
import type { Machine } from '../pools/machine.ts';
import { encodeTemplates } from '../pools/templates.ts';
import { actionOf, type Describer } from './describer.ts';
import { keysOfBoth } from './fields.ts';
import type { Change, FieldChange, Subject } from './schema.ts';

/** Any other column may be a secret that a template puts into a private file. */
const PUBLIC_COLUMNS = new Set(['name', 'pool', 'mac', 'uuid']);

/** A config template's text is masked, since only its result shows which parts are secret. */
export function compareTemplates(
  from: ConfigFile[],
  to: ConfigFile[],
  describer: Describer,
): Change[] {
  const text = (file?: ConfigFile) => file && Buffer.from(file.bytes);
  const context = (file: ConfigFile) => encodeTemplates([{ ...file, bytes: new Uint8Array() }]);
  return compareNamed('template', from, to, (before, after): FieldChange[] => {
    const isPublic = [before, after].every(
      (file) => !file || (isBootTemplate(file) && !file.isSecret),
    );
    const fields = describer.field('contents', text(before), text(after), !isPublic);
    const isSameContext = !before || !after || context(before).equals(context(after));
    return isSameContext ? fields : [...fields, { path: 'context', action: 'changed' }];
  });
}

export function compareRows(from: Machine[], to: Machine[], describer: Describer): Change[] {
  return compareNamed('machine', from, to, (before, after) =>
    compareValues(before?.variables, after?.variables, describer, PUBLIC_COLUMNS).filter(
      ({ path }) => path !== 'name',
    ),
  );
}

export function compareSettings(
  from: Record<string, string> | undefined,
  to: Record<string, string> | undefined,
  describer: Describer,
  name = SETTINGS_FILE,
): Change[] {
  const fields = compareValues(from, to, describer);
  return fields.length > 0 ? [{ kind: 'settings', name, action: 'changed', fields }] : [];
}

function compareNamed<Item extends { name: string }>(
  kind: Subject['kind'],
  from: Item[],
  to: Item[],
  compare: (before?: Item, after?: Item) => FieldChange[],
): Change[] {
  const byName = (items: Item[]) => new Map(items.map((item) => [item.name, item]));
  const [before, after] = [byName(from), byName(to)];
  return keysOfBoth(before, after).flatMap((name) => {
    const fields = compare(before.get(name), after.get(name));
    const action = actionOf(before.get(name), after.get(name));
    return fields.length > 0 || action !== 'changed' ? [{ kind, name, action, fields }] : [];
  });
}

/** An empty value counts as none. If `publicNames` is given, all other values are secret. */
function compareValues(
  from: Record<string, string> = {},
  to: Record<string, string> = {},
  describer: Describer,
  publicNames?: Set<string>,
): FieldChange[] {
  const filled = (values: Record<string, string>) =>
    new Map(Object.entries(values).filter(([, value]) => value !== ''));
  const [before, after] = [filled(from), filled(to)];
  return keysOfBoth(before, after).flatMap((name) =>
    describer.field(name, before.get(name), after.get(name), publicNames?.has(name) === false),
  );
}
