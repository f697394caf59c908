import { Diagnostics, errorsOnly, type Report } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import { readInline } from './inline.ts';
import { mergeConfigs, SPECIAL_BITS, SPECIAL_BITS_SPEC } from './merge.ts';
import { readPayload, writePayload } from './payload.ts';
import { checkConfig } from './rules/config.ts';
import { requireSpec } from './rules/resources.ts';
import { CONFIG, type Config } from './schema.ts';
import { eachObject, type Fields, fieldsOf, type Shape } from './shape.ts';
import { compareSpecs, isSpec, type Spec } from './spec.ts';
import { encodeDataUrl } from './syntax/data-url.ts';
import { locationOf } from './syntax/source-location.ts';

/** OpenShift's first-boot service parses the config in this file, and may be as old as the client. */
const ENCAPSULATED_PATH = '/etc/ignition-machine-config-encapsulated.json';

export interface Lowered {
  /** The payload is absent exactly when there is an error. */
  payload?: Uint8Array;
  findings: Finding[];
}

/**
 * Translates a valid payload for a client that reads nothing newer than `spec`. Each field that
 * would be lost is an error. A payload that is old enough is returned unchanged.
 */
export function lowerPayload(bytes: Uint8Array, spec: Spec): Lowered {
  const diagnostics = new Diagnostics();
  const config = readPayload(bytes, diagnostics);
  let payload: Uint8Array | undefined;
  if (config && !diagnostics.failed) {
    const isOldEnough = compareSpecs(config.ignition.version, spec) <= 0;
    payload = isOldEnough
      ? bytes
      : writePayload(lowerConfig(config, spec, diagnostics), diagnostics);
  }
  const findings = diagnostics.findings().filter(({ severity }) => severity === 'error');
  return payload ? { payload, findings } : { findings };
}

/** Returns a valid config in an older spec, and reports each field that would be lost. */
export function lowerConfig(original: Config, spec: Spec, diagnostics: Diagnostics): Config {
  const report = errorsOnly(diagnostics, `so the payload cannot be lowered to ${spec}`);
  const config = mergeConfigs([original]);
  const { files = [], directories = [] } = config.storage ?? {};
  if (compareSpecs(config.ignition.version, SPECIAL_BITS_SPEC) >= 0) {
    for (const node of [...directories, ...files].filter(({ mode = 0 }) => mode & SPECIAL_BITS)) {
      const what = 'a setuid, setgid or sticky bit';
      requireSpec(SPECIAL_BITS_SPEC, what, locationOf(node, 'mode'), { ...report, spec });
    }
  }
  dropNewerFields(config, spec, report);
  config.ignition.version = spec;
  checkConfig(config, report);

  const encapsulated = files.find(({ path }) => path === ENCAPSULATED_PATH);
  const text = encapsulated?.contents && readInline(encapsulated.contents, diagnostics)?.toString();
  const lowered = text && lowerMachineConfig(text, spec);
  if (lowered) encapsulated.contents = { source: encodeDataUrl(lowered) };
  return config;
}

function dropNewerFields(config: Config, spec: Spec, report: Report): void {
  eachObject(CONFIG, config, (shape, fields) => {
    for (const [name, field] of fieldsOf(shape)) {
      if (!field.since || compareSpecs(field.since, spec) <= 0) continue;
      if (!isNeutral(field, fields[name])) {
        report.error(locationOf(fields, name), 'key-too-new', `needs spec ${field.since} or later`);
      }
      fields[name] = undefined;
    }
  });
}

function isNeutral(shape: Shape, value: unknown): boolean {
  if (value === undefined || value === shape.neutral) return true;
  if (shape.kind !== 'object') return false;
  return fieldsOf(shape).every(([name, field]) => isNeutral(field, (value as Fields)[name]));
}

/** Returns undefined if the text is not a MachineConfig, or needs no change. */
function lowerMachineConfig(text: string, spec: Spec): string | undefined {
  try {
    const parsed = JSON.parse(text) as { spec?: { config?: { ignition?: Fields } } } | null;
    const ignition = parsed?.spec?.config?.ignition;
    if (!isSpec(ignition?.version) || compareSpecs(ignition.version, spec) <= 0) return undefined;
    ignition.version = spec;
    return JSON.stringify(parsed);
  } catch {
    return undefined;
  }
}
