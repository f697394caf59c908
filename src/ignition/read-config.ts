import { decode } from './decode.ts';
import type { Diagnostics } from './diagnostics.ts';
import { readInline } from './inline.ts';
import { RAISED_SPECS, readSpec2 } from './inputs/spec2.ts';
import { MAX_DEPTH } from './limits.ts';
import { mergeConfigs } from './merge.ts';
import { checkConfig } from './rules/config.ts';
import { type Config, CONFIG, type Resource } from './schema.ts';
import { isSpec, NEWEST_SPEC, OLDEST_SPEC } from './spec.ts';
import { isDataUrl } from './syntax/data-url.ts';
import { readServedJson } from './syntax/documents.ts';
import { type Placed, placeOf, type SourceLocation } from './syntax/source-location.ts';
import { isBlank, textOf } from './syntax/tree.ts';

interface Reading {
  review: Diagnostics;
  /** An `input` may be of spec 2, which is raised. A `payload` goes to a node as it is. */
  as: 'input' | 'payload';
  /** How many `data:` references lead here. */
  depth?: number;
}

/**
 * Decodes and validates the Ignition config at `place`, and merges in those that it holds in
 * `data:` references. Remote references stay. After an error, it gives as much as could be read.
 */
export function readConfig(place: SourceLocation, reading: Reading): Config | undefined {
  const config = decodeConfig(place, reading);
  if (!config) return undefined;
  checkConfig(config, reading.review);
  return resolveReferences(config, reading);
}

/** The `replace` reference of a config that has been read. Only a remote one is left by then. */
export function replacementOf({ ignition }: Config): Resource | undefined {
  return ignition.config?.replace?.source ? ignition.config.replace : undefined;
}

function decodeConfig(place: SourceLocation, { review, as }: Reading): Config | undefined {
  if (place.tree?.kind !== 'object') {
    review.error(place, 'not-a-config', 'an Ignition config must be an object');
    return undefined;
  }
  const versionPlace = place.at('ignition', 'version');
  const version = textOf(versionPlace.tree) ?? '';
  const raised = RAISED_SPECS.get(version);
  if (raised && as === 'input') return readSpec2(place, raised, review);

  const range = `from ${OLDEST_SPEC} to ${NEWEST_SPEC}`;
  if (/^[12]\./.test(version)) {
    const advice = as === 'input' ? 'only 2.2.0 to 2.4.0 can be raised' : 'nodes read only spec 3';
    review.error(versionPlace, 'spec-too-old', `is spec ${version.charAt(0)}, and ${advice}`);
    return undefined;
  }
  if (!versionPlace.tree) {
    review.error(versionPlace, 'version-missing', `is missing; give a spec ${range}`);
  } else if (!isSpec(version)) {
    const message = `must be a stable spec ${range}, with all three numbers`;
    review.error(versionPlace, 'unknown-version', message);
  }

  // Without a usable version, the newest spec finds the other mistakes with the fewest false ones.
  const spec = isSpec(version) ? version : NEWEST_SPEC;
  const config = decode(CONFIG, place, spec, review);
  return { ...config, ignition: { ...config?.ignition, version: spec } };
}

function resolveReferences(config: Config, reading: Reading): Config | undefined {
  const { replace, merge = [] } = config.ignition.config ?? {};
  const sections = [config.kernelArguments, config.passwd, config.storage, config.systemd];
  if (replace?.source && (merge.length > 0 || sections.some(isWritten))) {
    const message = 'discards everything else in this config';
    reading.review.warn(placeOf(replace), 'replace-discards', message);
  }
  if (isDataUrl(replace?.source)) return readReplacement(config, replace, reading);
  const inline = merge.filter(({ source }) => isDataUrl(source));
  if (replacementOf(config) || inline.length === 0) return config;

  const children = inline.flatMap((reference) => readReferenced(reference, reading) ?? []);
  for (const replacement of children.flatMap((child) => replacementOf(child) ?? [])) {
    const message = 'a remote replace would discard the config that merges this one; use merge';
    reading.review.error(placeOf(replacement), 'remote-replace', message);
  }
  const remote = merge.filter(({ source }) => !isDataUrl(source));
  const parent = { ...config, ignition: { ...config.ignition, config: { merge: remote } } };
  return mergeConfigs([parent, ...children]);
}

/** A node reads the config that holds the reference too, so a payload needs the spec of both. */
function readReplacement(holder: Config, replace: Resource, reading: Reading): Config | undefined {
  const replacement = readReferenced(replace, reading);
  if (!replacement || reading.as === 'input') return replacement;
  return mergeConfigs([{ ignition: { version: holder.ignition.version } }, replacement]);
}

function isWritten(section: Placed | undefined): boolean {
  return section !== undefined && !isBlank(placeOf(section).tree);
}

function readReferenced(reference: Resource, reading: Reading): Config | undefined {
  const { review, depth = 1 } = reading;
  const home = placeOf(reference, 'source');
  if (depth >= MAX_DEPTH) {
    review.error(home, 'too-deep', `configs are nested more than ${MAX_DEPTH} levels deep`);
    return undefined;
  }
  const { verification = {} } = reference;
  if (/-.*[^\da-f]/.test(verification.hash?.slice(0, 200) ?? '')) {
    const message = 'the hash of a config must be in lower-case hex digits';
    review.error(placeOf(verification, 'hash'), 'malformed-hash', message);
  }
  const bytes = readInline(reference, review);
  const root = bytes && readServedJson(bytes, home, review);
  return root && readConfig(root, { ...reading, depth: depth + 1 });
}
