import type { Luks } from '../schema.ts';
import { placeOf } from '../syntax/source-location.ts';
import { checkLabel } from './disks.ts';
import { checkPath } from './nodes.ts';
import { checkHttpUrl, requireSpec, type Scope } from './resources.ts';

type Clevis = NonNullable<Luks['clevis']>;

export function checkLuks(luks: Luks, scope: Scope): void {
  const { clevis = {}, cex, keyFile } = luks;
  const { report } = scope;
  if (luks.name?.includes('/')) {
    report.error(placeOf(luks, 'name'), 'name-has-slash', 'must not hold a /');
  }
  checkPath(luks.device, placeOf(luks, 'device'), scope);
  checkLabel(luks, 47, scope);
  checkCustomPin(clevis, scope);

  for (const tang of clevis.tang ?? []) {
    checkHttpUrl(tang.url, placeOf(tang, 'url'), scope);
    if (!tang.thumbprint) report.error(placeOf(tang, 'thumbprint'), 'required', 'is required');
    if (tang.advertisement && !isJson(tang.advertisement)) {
      report.error(placeOf(tang, 'advertisement'), 'invalid-advertisement', 'must hold JSON');
    }
  }
  if (cex?.enabled && (clevis.custom?.pin || hasStockPins(clevis) || keyFile?.source)) {
    report.error(placeOf(cex), 'cex-with-others', 'cannot be combined with clevis or a keyFile');
  }
}

function checkCustomPin(clevis: Clevis, scope: Scope): void {
  const { custom } = clevis;
  const { report } = scope;
  if (!custom) return;
  // Spec 3.2.0 counts even an empty `custom`.
  if ((custom.pin || scope.spec === '3.2.0') && hasStockPins(clevis)) {
    const message = 'cannot be combined with tang, tpm2 or a threshold';
    report.error(placeOf(custom), 'custom-pin-with-others', message);
  }
  if (!custom.pin && !custom.config && !custom.needsNetwork) return;
  for (const field of ['pin', 'config'] as const) {
    if (!custom[field]) report.error(placeOf(custom, field), 'required', 'is required');
  }
  if (custom.pin && !['tpm2', 'tang', 'sss'].includes(custom.pin)) {
    requireSpec('3.6.0', 'a pin other than tpm2, tang or sss', placeOf(custom, 'pin'), scope);
  }
}

function hasStockPins({ tang, tpm2, threshold }: Clevis): boolean {
  return [tang?.length, tpm2, threshold].some(Boolean);
}

/** To Go, a number too large for a float is not JSON. */
function isJson(text: string): boolean {
  const values = new Set<unknown>();
  try {
    JSON.parse(text, (_, value: unknown) => void values.add(value));
    return !values.has(Infinity) && !values.has(-Infinity);
  } catch {
    return false;
  }
}
