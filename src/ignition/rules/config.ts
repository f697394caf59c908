import type { Report, Scope } from '../diagnostics.ts';
import { CONFIG, type Config } from '../schema.ts';
import { eachObject, type Fields, fieldsOf, type ObjectShape } from '../shape.ts';
import { type Located, locationOf, type SourceLocation } from '../syntax/source-location.ts';
import { checkDisk, checkFilesystem, checkRaid } from './disks.ts';
import { checkLuks } from './luks.ts';
import { checkNodes } from './nodes.ts';
import { checkHttpUrl, checkResource, requireField, resourcesOf } from './resources.ts';
import { checkUnits } from './units.ts';

/** Applies the rules that Ignition checks on each config, and again on the merged one. */
export function checkConfig(config: Config, report: Report): void {
  const { ignition, storage = {} } = config;
  const scope = { spec: ignition.version, error: report.error, warn: report.warn };
  eachObject(CONFIG, config, (shape, fields) => checkDuplicates(shape, fields, report));
  checkSettings(config, scope);
  for (const resource of resourcesOf(config)) checkResource(resource, scope);
  for (const disk of storage.disks ?? []) checkDisk(disk, scope);
  for (const raid of storage.raid ?? []) checkRaid(raid, scope);
  for (const luks of storage.luks ?? []) checkLuks(luks, scope);
  for (const filesystem of storage.filesystems ?? []) checkFilesystem(filesystem, scope);
  checkNodes(storage, scope);
  checkUnits(config, scope);
}

function checkSettings({ ignition }: Config, scope: Scope): void {
  const { config, security, proxy = {} } = ignition;
  const references = [
    ...(config?.replace?.source === undefined ? [] : [config.replace]),
    ...(config?.merge ?? []),
    ...(security?.tls?.certificateAuthorities ?? []),
  ];
  for (const reference of references) requireField(reference, 'source', scope);
  for (const field of ['httpProxy', 'httpsProxy'] as const) {
    if (proxy[field] !== undefined) checkHttpUrl(proxy[field], locationOf(proxy, field), scope);
  }
}

function checkDuplicates(shape: ObjectShape, fields: Fields, report: Report): void {
  let keySpaces: Map<string, Map<string, SourceLocation>> | undefined;
  for (const [name, list] of fieldsOf(shape)) {
    const items = fields[name] as unknown[] | undefined;
    if (list.kind !== 'list' || !list.key || !items) continue;
    const seen = keySpaces?.get(list.keySpace ?? name) ?? new Map<string, SourceLocation>();
    (keySpaces ??= new Map()).set(list.keySpace ?? name, seen);

    for (const [index, item] of items.entries()) {
      const key = list.key(item as never);
      const isText = typeof item === 'string';
      const location = isText ? locationOf(fields, name, index) : locationOf(item as Located);
      const first = seen.get(key);
      if (first) report.error(location, 'duplicate', `is a duplicate of ${lastStep(first)}`);
      else seen.set(key, location);
    }
  }
}

/** Names an entry as it was written, such as `files[2]`. Butane's sugar shifts the indexes. */
function lastStep(location: SourceLocation): string {
  return location.locate().path?.split('.').at(-1) ?? 'an earlier entry';
}
