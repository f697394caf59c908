import type { Files } from '../inputs/manifests.ts';
import { abbreviateMiddle, oneLine, redact } from './redact.ts';
import { findRegistryProblem } from './registry-errors.ts';

/** Matches the start of a klog line: `F0102 15:04:05.000000       1 main.go:42] ` */
const KLOG_HEADER = /^[IWEF]\d{4} [\d:.]+\s+\d+ [^\]]*\] ?/;
/** The kinds of log line, with those that explain a failure best first. */
const CAUSES = [/^F\d{4} /, /^(panic|fatal error|Error|error): /, /^E\d{4} /, /\S/];
/** Ignition's findings follow on lines of their own, and name a place but no value. */
const FINDING = /^(Report: )?(error|warning) at /;
/** Marks what the controller logs when it cannot read an image. */
const INSPECTION = /OSImageStream|inspect OS image/;
/** Matches the warning that a registry request is tried again. It is in logrus format, not klog. */
const RETRY_WARNING = /^time=".*?msg="Failed, retrying in .*?Error: (.*)"/;
/** Wrappers that only repeat the image's name or the program's, and would crowd out the cause. */
const WRAPPERS = /error getting image source for \S+: |error running MCC\[BOOTSTRAP\]: /g;

/**
 * Finds the line of a program's log that says why it failed. The result is safe to show in a status:
 * it has no timestamp, quotes no input and has a bounded length. It is empty if the log is empty.
 */
export function findCause(log: string, inputs: Files): string {
  const lines = log.split('\n');
  const kind = CAUSES.find((pattern) => lines.some((line) => pattern.test(line)));
  if (!kind) return '';

  const [first = '', ...rest] = lines.slice(lines.findLastIndex((line) => kind.test(line)));
  const findings = rest.filter((line) => FINDING.test(line)).slice(0, 3);
  const fatal = first.replace(KLOG_HEADER, '');
  if (!INSPECTION.test(fatal)) return oneLine(redact([fatal, ...findings], inputs));

  // The fatal line is the same whatever went wrong with the registry. Earlier lines tell which.
  const errors = inspectionErrors(log);
  const { problem, error = errors[0] ?? fatal } = findRegistryProblem(errors) ?? {};
  const parts = error.startsWith(fatal) ? [error] : [fatal, error];
  const detail = abbreviateMiddle(redact(parts, inputs).replace(WRAPPERS, ''));
  return problem ? `${problem.summary}: ${detail}` : detail;
}

/** The log's errors about images, each with its further lines. Sorted, since their order varies. */
function inspectionErrors(log: string): string[] {
  const errors = log
    .split(/\n(?=[IWEF]\d{4} |time="|goroutine )/)
    .flatMap((entry) => {
      const retried = RETRY_WARNING.exec(entry)?.[1];
      if (retried) return retried.replaceAll('\\"', '"').replaceAll('\\n', ' ');
      const isError = /^[WE]\d{4} /.test(entry) || /^F\d{4} .*inspect OS image/.test(entry);
      return isError && INSPECTION.test(entry) ? entry.replace(KLOG_HEADER, '').trim() : [];
    })
    .sort();
  // When the controller's minute is over, each remaining image only reports that deadline.
  const telling = errors.filter((entry) => !entry.endsWith('context deadline exceeded'));
  return telling.length > 0 ? telling : errors;
}
