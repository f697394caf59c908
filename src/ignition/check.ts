import { Diagnostics } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import { checkMerged, readPayload, summarize, type Summary } from './payload.ts';

export type { Summary };

export interface Checked {
  /** Absent if, and only if, there is an error. */
  summary?: Summary;
  findings: Finding[];
}

/** Whether a node would boot from these very bytes, whichever renderer made them. */
export function checkPayload(bytes: Uint8Array): Checked {
  const review = new Diagnostics();
  const config = readPayload(bytes, review);
  if (config) checkMerged(config, review);
  const findings = review.findings();
  return config && !review.failed ? { summary: summarize(config), findings } : { findings };
}
