import type { Report } from '../diagnostics.ts';
import { type Config, CONFIG } from '../schema.ts';
import { eachObject, type Fields, fieldsOf, type ObjectShape } from '../shape.ts';
import { type Placed, placeOf } from '../syntax/source-location.ts';
import { checkDisk, checkFilesystem, checkRaid } from './disks.ts';
import { checkLuks } from './luks.ts';
import { checkNodes } from './nodes.ts';
import { checkHttpUrl, checkResource, resourcesOf, type Scope } from './resources.ts';
import { checkUnits } from './units.ts';

/** The rules that Ignition applies to each config by itself, and again to the merged one. */
export function checkConfig(config: Config, report: Report): void {
  const { ignition, storage = {} } = config;
  const scope = { spec: ignition.version, report };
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
  for (const reference of references) {
    if (!reference.source) {
      scope.report.error(placeOf(reference, 'source'), 'required', 'is required');
    }
  }
  for (const field of ['httpProxy', 'httpsProxy'] as const) {
    if (proxy[field] !== undefined) checkHttpUrl(proxy[field], placeOf(proxy, field), scope);
  }
}

function checkDuplicates(shape: ObjectShape, fields: Fields, report: Report): void {
  let spaces: Map<string, Map<string, string>> | undefined;
  for (const [name, list] of fieldsOf(shape)) {
    const items = fields[name] as unknown[] | undefined;
    if (list.kind !== 'list' || !list.key || !items) continue;
    const seen = spaces?.get(list.space ?? name) ?? new Map<string, string>();
    (spaces ??= new Map()).set(list.space ?? name, seen);

    for (const [index, item] of items.entries()) {
      const key = list.key(item as never);
      const first = seen.get(key);
      if (first === undefined) seen.set(key, `${name}[${index}]`);
      else {
        const isText = typeof item === 'string';
        const place = isText ? placeOf(fields, name, index) : placeOf(item as Placed);
        report.error(place, 'duplicate', `is a duplicate of ${first}`);
      }
    }
  }
}
