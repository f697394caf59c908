import { type Config, CONFIG, HEADERS, type Resource, RESOURCE } from './schema.ts';
import { type Fields, fieldsOf, type ListShape, type ObjectShape, type Shape } from './shape.ts';
import { compareSpecs, OLDEST_SPEC, type Spec } from './spec.ts';
import { PLACE } from './syntax/source-location.ts';

/** Setuid, setgid and sticky. They take effect from this spec on. */
export const SPECIAL_BITS = 0o7000;
export const SPECIAL_BITS_SPEC: Spec = '3.6.0';

/** Marks a file's contents that inherit no compression or hash. What they merge into keeps it. */
export const SELF_CONTAINED = Symbol('self-contained');
export type Contents = Resource & { [SELF_CONTAINED]?: true };

/**
 * Merges as Ignition does, each config over those before it, in one pass however many there are.
 * The result has the newest spec among them, its keys in a fixed order, and no empty sections.
 * Each of its objects has the place of the last config that gave it.
 */
export function mergeConfigs(configs: Config[]): Config {
  const version = configs.reduce(
    (newest, { ignition }) =>
      compareSpecs(ignition.version, newest) > 0 ? ignition.version : newest,
    OLDEST_SPEC,
  );
  const layers = configs.map((config) => ({ ...raisedTo(version, config) }));
  const merged = mergeObjects(CONFIG, layers) as Partial<Config>;
  return { ...merged, ignition: { ...merged.ignition, version } };
}

/** Mode bits that an older spec ignores must not come to life in a newer one. */
function raisedTo(spec: Spec, config: Config): Config {
  const heedsBits = (version: Spec) => compareSpecs(version, SPECIAL_BITS_SPEC) >= 0;
  const { storage, ignition } = config;
  if (!storage || heedsBits(ignition.version) || !heedsBits(spec)) return config;
  const masked = <T extends { mode?: number }>(nodes: T[] = []) =>
    nodes.map((node) => (node.mode ? { ...node, mode: node.mode & ~SPECIAL_BITS } : node));
  const [files, directories] = [masked(storage.files), masked(storage.directories)];
  return { ...config, storage: { ...storage, files, directories } };
}

function mergeObjects(shape: ObjectShape, layers: Fields[]): Fields {
  const merged: Fields & Contents = { [PLACE]: layers.findLast((layer) => layer[PLACE])?.[PLACE] };
  const fresh = shape === RESOURCE ? layers.findLastIndex((layer) => SELF_CONTAINED in layer) : -1;
  if (fresh >= 0) merged[SELF_CONTAINED] = true;

  for (const [name, field] of fieldsOf(shape)) {
    const startsAfresh = fresh > 0 && (name === 'compression' || name === 'verification');
    const values = valuesOf(name, startsAfresh ? layers.slice(fresh) : layers);
    if (values.length === 0) continue;
    if (field.kind === 'object') {
      const fields = mergeObjects(field, values as Fields[]);
      if (Object.keys(fields).length > 0) merged[name] = fields;
    } else if (field.kind === 'list') {
      const entries = field.key
        ? groupByKey(shape, name, field, layers)
        : values.flat().map((item) => [item]);
      if (entries.length > 0) merged[name] = entries.map((entry) => mergeEntry(field.item, entry));
    } else merged[name] = values.at(-1);
  }
  return merged;
}

function valuesOf(name: string, layers: Fields[]): unknown[] {
  return layers.map((layer) => layer[name]).filter((value) => value !== undefined);
}

function mergeEntry(shape: Shape, layers: unknown[]): unknown {
  return shape.kind === 'object' ? mergeObjects(shape, layers as Fields[]) : layers[0];
}

/** The entries of one keyed list, in order of first appearance, each as the layers that gave it. */
function groupByKey(
  parent: ObjectShape,
  name: string,
  { key, space, item: itemShape }: ListShape,
  layers: Fields[],
): unknown[][] {
  const keyOf = key as (item: unknown) => string;
  const itemsOf = (layer: Fields, list: string) => (layer[list] ?? []) as unknown[];
  const rivals = fieldsOf(parent).filter(
    ([other, shape]) => space && other !== name && 'space' in shape && shape.space === space,
  );

  const entries = new Map<string, unknown[]>();
  for (const layer of layers) {
    for (const [rival] of rivals) {
      for (const item of itemsOf(layer, rival)) entries.delete(keyOf(item));
    }
    for (const item of itemsOf(layer, name)) {
      const earlier = entries.get(keyOf(item));
      const removes = itemShape === HEADERS.item && (item as Fields).value === undefined;
      if (!earlier) entries.set(keyOf(item), [item]);
      else if (removes) entries.delete(keyOf(item));
      else earlier.push(item);
    }
  }
  return [...entries.values()];
}
