import { unescape } from 'node:querystring';
import type { Files } from '../inputs/snapshot.ts';
import { findRegistryProblem } from './registry-errors.ts';

const MAX_LENGTH = 500;
const HIDDEN = '[…]';

/** `F0102 15:04:05.000000       1 main.go:42] ` */
const KLOG_HEADER = /^[IWEF]\d{4} [\d:.]+\s+\d+ [^\]]*\] ?/;
/** In the order of how well each kind of line explains a failure. */
const CAUSES = [/^F\d{4} /, /^(panic|fatal error|Error|error): /, /^E\d{4} /, /\S/];
/** Ignition's findings follow on lines of their own, and name a place but no value. */
const FINDING = /^(Report: )?(error|warning) at /;
/** Marks what the controller logs when it cannot read an image. */
const INSPECTION = /OSImageStream|inspect OS image/;
/** The user name and password in a proxy's URL, whose scheme may be left out. */
const PROXY_LOGIN = /([^\s:/]*):(?!\/\/)(\S+)@/g;
const CREDENTIAL = /(?:auth|password|passwordHash|token|key-data)"?: *["']?([^\s"',}]{6,})/g;

/**
 * The line of a program's log that says why it failed, fit for a status: without its time, without
 * anything that may be a piece of an input, and of bounded length. Empty if the log is.
 */
export function findCause(log: string, inputs: Files): string {
  const lines = log.split('\n');
  const at = CAUSES.map((kind) => lines.findLastIndex((line) => kind.test(line))).find(
    (index) => index >= 0,
  );
  if (at === undefined) return '';

  const [first = '', ...rest] = lines.slice(at);
  const findings = rest.filter((line) => FINDING.test(line)).slice(0, 3);
  const redact = (parts: string[]): string => {
    const text = withoutCredentials(parts.map(withoutDocuments).join('; '), inputs);
    return withoutValues(text.slice(0, 8 * MAX_LENGTH));
  };
  const fatal = first.replace(KLOG_HEADER, '');
  if (!INSPECTION.test(fatal)) return oneLine(redact([fatal, ...findings]));

  // The fatal line is the same whatever went wrong with the registry. Earlier lines tell which.
  const errors = inspectionErrors(log);
  const { problem, error = errors[0] ?? fatal } = findRegistryProblem(errors) ?? {};
  const parts = error.startsWith(fatal) ? [error] : [fatal, error];
  return (problem ? `${problem.summary}: ` : '') + abbreviateMiddle(redact(parts));
}

/** The log's errors about images, each with its further lines. Sorted, since their order varies. */
function inspectionErrors(log: string): string[] {
  const errors = log
    .split(/\n(?=[IWEF]\d{4} |goroutine )/)
    .filter((entry) => /^[WE]\d{4} /.test(entry) || /^F\d{4} .*inspect OS image/.test(entry))
    .map((entry) => entry.replace(KLOG_HEADER, '').trim())
    .filter((entry) => INSPECTION.test(entry))
    .sort();
  // Once the first images have used up the controller's minute, the rest only report its deadline.
  const telling = errors.filter((entry) => !entry.endsWith('context deadline exceeded'));
  return telling.length > 0 ? telling : errors;
}

/** Like `oneLine`, but cuts out the middle, because a wrapped Go error ends with its root cause. */
export function abbreviateMiddle(text: string): string {
  const line = singleSpaced(text);
  if (line.length <= MAX_LENGTH) return line;
  return `${line.slice(0, MAX_LENGTH * 0.4)} … ${line.slice(-MAX_LENGTH * 0.6)}`;
}

/** Removes the login and the query from every URL. */
export function withoutUrlSecrets(text: string): string {
  return text.replace(/(?<=:\/\/)[^\s/]*@/g, '').replace(/(:\/\/[^\s?"']*)\?[^\s"']*/g, '$1');
}

/** Text from outside, as one line of bounded length. */
export function oneLine(text: string): string {
  const line = singleSpaced(text);
  return line.length > MAX_LENGTH ? `${line.slice(0, MAX_LENGTH)}…` : line;
}

function singleSpaced(text: string): string {
  return text.replace(/[\s\p{Cc}]+/gu, ' ').trim();
}

/** Parsers quote the whole document that they reject, as JSON or as a Go value. */
function withoutDocuments(whole: string): string {
  const line = whole.replace(/ for req: \{[^{}]*\}/, '');
  const start = line.search(/\{|map\[|\[\d+ \d+ |-----BEGIN/);
  if (start < 0) return line;
  const closed = line[start] === '{' && line.split('{').length === line.split('}').length;
  return line.slice(0, start) + HIDDEN + (closed ? line.slice(line.lastIndexOf('}') + 1) : '');
}

function withoutCredentials(line: string, inputs: Files): string {
  let safe = line;
  for (const [name, bytes] of inputs) {
    const text = Buffer.from(bytes).toString();
    const encoded = name === 'pull-secret.yaml' && /\.dockerconfigjson: "?(\S+)/.exec(text)?.[1];
    const plain = encoded ? Buffer.from(encoded, 'base64').toString() : text;
    for (const [, value = HIDDEN] of plain.matchAll(CREDENTIAL)) {
      safe = safe.replaceAll(value, HIDDEN);
    }
    if (!/proxy/i.test(name)) continue;
    for (const [, user = '', password = HIDDEN] of text.matchAll(PROXY_LOGIN)) {
      const basicAuth = Buffer.from(unescape(`${user}:${password}`)).toString('base64');
      for (const form of [basicAuth, password, unescape(password)]) {
        safe = safe.replaceAll(form, HIDDEN);
      }
    }
  }
  return safe;
}

/** Of what a line quotes, only names, paths and single marks are kept. */
function withoutValues(line: string): string {
  return withoutUrlSecrets(line)
    .replace(/\bdata:\S*,.*?(?=["'`]|$)/g, `data:${HIDDEN}`)
    .replace(/(?<!\w)(["'`])((?:\\.|(?!\1)[^\\])*)(\1|$)/g, (quoted, _, value: string) =>
      /^([\w./:@$[\]…-]{0,200}|\W)$/.test(value) ? quoted : HIDDEN,
    )
    .replace(/(?<!sha256:)(?<![\w+=])[\w+=]{24,}/g, (word) => (/\d/.test(word) ? HIDDEN : word))
    .replace(/\b0x[\da-f]{6,}/g, '0x…')
    .replace(/:\d+->/g, '->');
}
