import { decode } from './decode.ts';
import type { Diagnostics } from './diagnostics.ts';
import { readInline } from './inline.ts';
import { RAISED_SPECS, readSpec2 } from './inputs/spec2.ts';
import { MAX_DEPTH } from './limits.ts';
import { mergeConfigs } from './merge.ts';
import { checkConfig } from './rules/config.ts';
import { CONFIG, type Config, type Resource } from './schema.ts';
import { isSpec, NEWEST_SPEC, OLDEST_SPEC } from './spec.ts';
import { isDataUrl } from './syntax/data-url.ts';
import { readServedJson } from './syntax/documents.ts';
import { type Located, locationOf, type SourceLocation } from './syntax/source-location.ts';
import { isBlank, textOf } from './syntax/tree.ts';

interface ReadContext {
  diagnostics: Diagnostics;
  /** An `input` may be of spec 2, which is raised. A `payload` goes to a node as it is. */
  as: 'input' | 'payload';
  /** How many `data:` references lead here. */
  depth?: number;
}

/**
 * Decodes and validates an Ignition config, and merges in the configs of its `data:` references.
 * Remote references are kept. After an error, it returns as much as could be read.
 */
export function readConfig(location: SourceLocation, context: ReadContext): Config | undefined {
  const config = decodeConfig(location, context);
  if (!config) return undefined;
  checkConfig(config, context.diagnostics);
  return resolveReferences(config, context);
}

/** Returns the `replace` reference. After `readConfig`, only a remote one can be left. */
export function replacementOf({ ignition }: Config): Resource | undefined {
  return ignition.config?.replace?.source ? ignition.config.replace : undefined;
}

function decodeConfig(location: SourceLocation, context: ReadContext): Config | undefined {
  const { diagnostics, as } = context;
  if (location.tree?.kind !== 'object') {
    diagnostics.error(location, 'not-a-config', 'an Ignition config must be an object');
    return undefined;
  }
  const versionAt = location.at('ignition', 'version');
  const version = textOf(versionAt.tree) ?? '';
  const raised = RAISED_SPECS.get(version);
  if (raised && as === 'input') return readSpec2(location, raised, diagnostics);

  const range = `from ${OLDEST_SPEC} to ${NEWEST_SPEC}`;
  if (/^[12]\./.test(version)) {
    const advice = as === 'input' ? 'only 2.2.0 to 2.4.0 can be raised' : 'nodes read only spec 3';
    diagnostics.error(versionAt, 'spec-too-old', `is spec ${version.charAt(0)}, and ${advice}`);
    return undefined;
  }
  if (!versionAt.tree) {
    diagnostics.error(versionAt, 'version-missing', `is missing; give a spec ${range}`);
  } else if (!isSpec(version)) {
    const message = `must be a stable spec ${range}, with all three numbers`;
    diagnostics.error(versionAt, 'unknown-version', message);
  }

  // Without a valid version, the newest spec finds other mistakes with the fewest false alarms.
  const spec = isSpec(version) ? version : NEWEST_SPEC;
  const config = decode(CONFIG, location, spec, diagnostics);
  return { ...config, ignition: { ...config?.ignition, version: spec } };
}

function resolveReferences(config: Config, context: ReadContext): Config | undefined {
  const { replace, merge = [] } = config.ignition.config ?? {};
  const sections = [config.kernelArguments, config.passwd, config.storage, config.systemd];
  if (replace?.source && (merge.length > 0 || sections.some(isWritten))) {
    const message = 'discards everything else in this config';
    context.diagnostics.warn(locationOf(replace), 'replace-discards', message);
  }
  if (isDataUrl(replace?.source)) return readReplacement(config, replace, context);
  const inline = merge.filter(({ source }) => isDataUrl(source));
  if (replacementOf(config) || inline.length === 0) return config;

  const children = inline.flatMap((reference) => readReferenced(reference, context) ?? []);
  for (const replacement of children.flatMap((child) => replacementOf(child) ?? [])) {
    const message = 'a remote replace would discard the config that merges this one; use merge';
    context.diagnostics.error(locationOf(replacement), 'remote-replace', message);
  }
  const remote = merge.filter(({ source }) => !isDataUrl(source));
  const parent = { ...config, ignition: { ...config.ignition, config: { merge: remote } } };
  return mergeConfigs([parent, ...children]);
}

/** A node reads the config that holds the reference too, so a payload needs the spec of both. */
function readReplacement(
  holder: Config,
  replace: Resource,
  context: ReadContext,
): Config | undefined {
  const replacement = readReferenced(replace, context);
  if (!replacement || context.as === 'input') return replacement;
  return mergeConfigs([{ ignition: { version: holder.ignition.version } }, replacement]);
}

function isWritten(section: Located | undefined): boolean {
  return section !== undefined && !isBlank(locationOf(section).tree);
}

function readReferenced(reference: Resource, context: ReadContext): Config | undefined {
  const { diagnostics, depth = 1 } = context;
  const origin = locationOf(reference, 'source');
  if (depth >= MAX_DEPTH) {
    diagnostics.error(origin, 'too-deep', `configs are nested more than ${MAX_DEPTH} levels deep`);
    return undefined;
  }
  const { verification = {} } = reference;
  if (/-.*[^\da-f]/.test(verification.hash?.slice(0, 200) ?? '')) {
    const message = 'the hash of a config must be in lower-case hex digits';
    diagnostics.error(locationOf(verification, 'hash'), 'malformed-hash', message);
  }
  const bytes = readInline(reference, diagnostics);
  const root = bytes && readServedJson(bytes, origin, diagnostics);
  return root && readConfig(root, { ...context, depth: depth + 1 });
}
