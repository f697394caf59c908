import { printable } from '../base/escape.ts';
import { overLimit } from '../base/size.ts';
import { type Diagnostics, errorsOnly } from './diagnostics.ts';
import { MAX_CONFIG_BYTES } from './limits.ts';
import { readConfig } from './read-config.ts';
import { checkConfig } from './rules/config.ts';
import { checkProvisioning } from './rules/provisioning.ts';
import type { Config } from './schema.ts';
import type { Spec } from './spec.ts';
import { readServedJson } from './syntax/documents.ts';

export interface Summary {
  /** The oldest spec that a client must read to take the payload as it is. */
  spec: Spec;
  hasKernelArguments: boolean;
}

/** Reads a payload as a node does. */
export function readPayload(bytes: Uint8Array, diagnostics: Diagnostics): Config | undefined {
  const root = readServedJson(bytes, undefined, diagnostics);
  return root && readConfig(root, { diagnostics, as: 'payload' });
}

/** Validates the result of a merge. Valid configs can merge into a fatal one. */
export function checkMerged(config: Config, diagnostics: Diagnostics): void {
  // After an error in an input, these rules would only repeat it.
  if (!diagnostics.failed)
    checkConfig(config, errorsOnly(diagnostics, 'once the configs are merged'));
  checkProvisioning(config, diagnostics);
}

/** Serializes a merged config. Returns undefined after any error, or if it is too large. */
export function writePayload(config: Config, diagnostics: Diagnostics): Uint8Array | undefined {
  if (diagnostics.failed) return undefined;
  const bytes = new TextEncoder().encode(serialize(config));
  if (bytes.length <= MAX_CONFIG_BYTES) return bytes;
  const message = `the payload is ${overLimit(bytes.length, MAX_CONFIG_BYTES)}`;
  diagnostics.error(undefined, 'too-large', message);
  return undefined;
}

/** Writes a config, or a part of one, as it stands in a payload. */
export function serialize(value: unknown): string {
  return printable(JSON.stringify(value));
}

export function summarize({ ignition, kernelArguments = {} }: Config): Summary {
  const { shouldExist = [], shouldNotExist = [] } = kernelArguments;
  return {
    spec: ignition.version,
    hasKernelArguments: shouldExist.length + shouldNotExist.length > 0,
  };
}
