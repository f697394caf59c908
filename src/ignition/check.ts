import { Diagnostics } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import { checkMerged, readPayload, summarize, type Summary } from './payload.ts';

export interface Checked {
  /** The summary is absent exactly when there is an error. */
  summary?: Summary;
  findings: Finding[];
}

/** Checks that a node would boot from exactly these bytes, whichever renderer made them. */
export function checkPayload(bytes: Uint8Array): Checked {
  const diagnostics = new Diagnostics();
  const config = readPayload(bytes, diagnostics);
  if (config) checkMerged(config, diagnostics);
  const findings = diagnostics.findings();
  return config && !diagnostics.failed ? { summary: summarize(config), findings } : { findings };
}
