import { composeConfigs } from '../compose.ts';
import { Diagnostics } from '../diagnostics.ts';
import type { Finding } from '../finding.ts';
import type { ConfigFile } from '../folder.ts';
import { readPayload, summarize, type Summary, writePayload } from '../payload.ts';
import { OLDEST_SPEC } from '../spec.ts';
import { TemplateSet } from '../templates/template-set.ts';
import { layersOver, type Overlay, readExtra, readFragment } from './fragment.ts';

export interface Overlaid {
  /** `payload` and `summary` are absent exactly when there is an error. */
  payload?: Uint8Array;
  summary?: Summary;
  findings: Finding[];
}

/**
 * Merges an overlay over a payload, if one is given, and validates the result. This full merge
 * defines what a node gets. A `Splice` gives the same bytes without reading the payload.
 */
export function overlayPayload(
  bytes: Uint8Array | undefined,
  overlay: Overlay,
  templates: ConfigFile[] = [],
): Overlaid {
  const diagnostics = new Diagnostics();
  // An empty config replaces a missing payload, so that a remote `replace` is always refused.
  const base = (bytes && readPayload(bytes, diagnostics)) ?? { ignition: { version: OLDEST_SPEC } };
  const bases = [base, ...readExtra(overlay, diagnostics)];
  const fragment = readFragment(overlay, new TemplateSet(templates), diagnostics);
  diagnostics.requireBudget();
  const config = composeConfigs(layersOver(bases, fragment), diagnostics);
  const payload = writePayload(config, diagnostics);
  const findings = overlayFindings(diagnostics);
  return payload ? { payload, summary: summarize(config), findings } : { findings };
}

/** Leaves out the warnings about the payload, which has no file name. They belong to its pool. */
export function overlayFindings(diagnostics: Diagnostics): Finding[] {
  return diagnostics.findings().filter(({ severity, file }) => severity === 'error' || file);
}
