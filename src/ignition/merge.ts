import { CONFIG, type Config, HEADERS, type Resource, RESOURCE } from './schema.ts';
import { type Fields, fieldsOf, type ListShape, type ObjectShape, type Shape } from './shape.ts';
import { compareSpecs, OLDEST_SPEC, type Spec, SPECS } from './spec.ts';
import { LOCATION } from './syntax/source-location.ts';

/** The setuid, setgid and sticky bits, and the first spec in which they take effect. */
export const SPECIAL_BITS = 0o7000;
export const SPECIAL_BITS_SPEC: Spec = '3.6.0';

/** Marks file contents that inherit no compression or hash. The mark survives a merge. */
export const SELF_CONTAINED = Symbol('self-contained');
export type Contents = Resource & { [SELF_CONTAINED]?: true };

/**
 * Merges as Ignition does, with later configs overriding earlier ones, in a single pass. The result
 * has the newest spec among them, its keys in a fixed order, and no empty sections. Each of its
 * objects has the source location of the last config that set it.
 */
export function mergeConfigs(configs: Config[]): Config {
  const versions = new Set(configs.map(({ ignition }) => ignition.version));
  const version = SPECS.findLast((spec) => versions.has(spec)) ?? OLDEST_SPEC;
  const layers = configs.map((config) => ({ ...maskIgnoredBits(version, config) }));
  const merged = mergeObjects(CONFIG, layers) as Partial<Config>;
  return { ...merged, ignition: { ...merged.ignition, version } };
}

/** Clears the mode bits that the config's own spec ignores, or `spec` would activate them. */
function maskIgnoredBits(spec: Spec, config: Config): Config {
  const appliesBits = (version: Spec) => compareSpecs(version, SPECIAL_BITS_SPEC) >= 0;
  const { storage, ignition } = config;
  if (!storage || appliesBits(ignition.version) || !appliesBits(spec)) return config;
  const masked = <T extends { mode?: number }>(nodes: T[] = []) =>
    nodes.map((node) => (node.mode ? { ...node, mode: node.mode & ~SPECIAL_BITS } : node));
  const [files, directories] = [masked(storage.files), masked(storage.directories)];
  return { ...config, storage: { ...storage, files, directories } };
}

function mergeObjects(shape: ObjectShape, layers: Fields[]): Fields {
  const merged: Fields & Contents = {
    [LOCATION]: layers.findLast((layer) => layer[LOCATION])?.[LOCATION],
  };
  const resetAt =
    shape === RESOURCE ? layers.findLastIndex((layer) => SELF_CONTAINED in layer) : -1;
  if (resetAt >= 0) merged[SELF_CONTAINED] = true;

  for (const [name, field] of fieldsOf(shape)) {
    const isReset = resetAt > 0 && (name === 'compression' || name === 'verification');
    const values = valuesOf(name, isReset ? layers.slice(resetAt) : layers);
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

/** Groups a keyed list's entries from all layers by key, in order of first appearance. */
function groupByKey(
  parent: ObjectShape,
  name: string,
  { key, keySpace, item: itemShape }: ListShape,
  layers: Fields[],
): unknown[][] {
  const keyOf = key as (item: unknown) => string;
  const itemsOf = (layer: Fields, list: string) => (layer[list] ?? []) as unknown[];
  const siblings = fieldsOf(parent).filter(
    ([other, shape]) =>
      keySpace && other !== name && 'keySpace' in shape && shape.keySpace === keySpace,
  );

  const entries = new Map<string, unknown[]>();
  for (const layer of layers) {
    for (const [sibling] of siblings) {
      for (const item of itemsOf(layer, sibling)) entries.delete(keyOf(item));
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
