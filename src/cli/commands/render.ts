import { PilotlightError } from '../../base/errors.ts';
import { formatFinding } from '../../ignition/finding.ts';
import { lowerPayload } from '../../ignition/lower.ts';
import { type Spec, SPECS } from '../../ignition/spec.ts';
import { composeTarget, targetsOf } from '../config-paths.ts';
import { remark } from '../output.ts';

export interface RenderOptions {
  /** Print what a client gets that reads nothing newer. */
  spec?: string;
  roles?: string[];
}

/** Prints the payload, and the findings on standard error. Returns the exit code. */
export async function render(paths: string[], options: RenderOptions): Promise<number> {
  const spec = options.spec === undefined ? undefined : parseSpec(options.spec);
  const [target, ...others] = await targetsOf(paths);
  if (!target || others.length > 0) {
    throw new PilotlightError('BadSetting', 'render takes either one pool folder or config files');
  }

  const composed = await composeTarget(target, options.roles);
  const lowered = spec && composed.payload ? lowerPayload(composed.payload, spec) : undefined;
  // The lines of a lowering's findings are those of a payload that nobody has seen.
  const blockers = lowered?.findings.map((one) => ({ ...one, line: undefined, column: undefined }));
  remark(...[...(blockers ?? []), ...composed.findings].map(formatFinding));

  const { payload } = lowered ?? composed;
  if (!payload) return 1;
  process.stdout.write(payload);
  // A file or a pipe gets exactly the bytes that a node would.
  if (process.stdout.isTTY) process.stdout.write('\n');
  return 0;
}

function parseSpec(text: string): Spec {
  const spec = SPECS.find((known) => known === text || known === `${text}.0`);
  if (spec) return spec;
  throw new PilotlightError('BadSetting', `--spec must be one of ${SPECS.join(', ')}`);
}
