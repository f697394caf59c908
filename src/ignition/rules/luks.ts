import type { Scope } from '../diagnostics.ts';
import type { Luks } from '../schema.ts';
import { locationOf } from '../syntax/source-location.ts';
import { checkLabel } from './disks.ts';
import { checkPath } from './nodes.ts';
import { checkHttpUrl, requireField, requireSpec } from './resources.ts';

type Clevis = NonNullable<Luks['clevis']>;

export function checkLuks(luks: Luks, scope: Scope): void {
  const { clevis = {}, cex, keyFile } = luks;
  if (luks.name?.includes('/')) {
    scope.error(locationOf(luks, 'name'), 'name-has-slash', 'must not hold a /');
  }
  checkPath(luks.device, locationOf(luks, 'device'), scope);
  checkLabel(luks, 47, scope);
  checkCustomPin(clevis, scope);

  for (const tang of clevis.tang ?? []) {
    checkHttpUrl(tang.url, locationOf(tang, 'url'), scope);
    requireField(tang, 'thumbprint', scope);
    if (tang.advertisement && !isJson(tang.advertisement)) {
      scope.error(locationOf(tang, 'advertisement'), 'invalid-advertisement', 'must hold JSON');
    }
  }
  if (cex?.enabled && (clevis.custom?.pin || hasBuiltInPins(clevis) || keyFile?.source)) {
    scope.error(locationOf(cex), 'cex-with-others', 'cannot be combined with clevis or a keyFile');
  }
}

function checkCustomPin(clevis: Clevis, scope: Scope): void {
  const { custom } = clevis;
  if (!custom) return;
  // In spec 3.2.0, even an empty `custom` conflicts with the other pins.
  if ((custom.pin || scope.spec === '3.2.0') && hasBuiltInPins(clevis)) {
    const message = 'cannot be combined with tang, tpm2 or a threshold';
    scope.error(locationOf(custom), 'custom-pin-with-others', message);
  }
  if (!custom.pin && !custom.config && !custom.needsNetwork) return;
  requireField(custom, 'pin', scope);
  requireField(custom, 'config', scope);
  if (custom.pin && !['tpm2', 'tang', 'sss'].includes(custom.pin)) {
    requireSpec('3.6.0', 'a pin other than tpm2, tang or sss', locationOf(custom, 'pin'), scope);
  }
}

function hasBuiltInPins({ tang, tpm2, threshold }: Clevis): boolean {
  return [tang?.length, tpm2, threshold].some(Boolean);
}

/** Go, and so Ignition, rejects JSON with a number that is too large for a float. */
function isJson(text: string): boolean {
  const values = new Set<unknown>();
  try {
    JSON.parse(text, (_, value: unknown) => void values.add(value));
    return !values.has(Infinity) && !values.has(-Infinity);
  } catch {
    return false;
  }
}
