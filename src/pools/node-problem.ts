import { errorLines } from '../ignition/engine.ts';
import type { Finding } from '../ignition/finding.ts';
import { isBootTemplate } from '../ignition/folder.ts';

const ONLY_BOOT = ' (this stops only its network boot)';

export interface NodeProblem {
  /** The first few errors, or none if the node can be served. */
  errors: string[];
  /** A machine that fails only its boot script still gets its config. */
  getsConfig: boolean;
}

/** Says what the findings that `checkNodes` gave for one node mean for it. */
export function problemOfNode(findings: Finding[]): NodeProblem {
  const errors = errorLines(findings);
  const getsConfig = findings.every(
    ({ severity, file = '' }) => severity !== 'error' || isBootTemplate({ name: file }),
  );
  const remarkAt = getsConfig ? errors.length - 1 : -1;
  return {
    errors: errors.map((line, at) => (at === remarkAt ? line + ONLY_BOOT : line)),
    getsConfig,
  };
}
