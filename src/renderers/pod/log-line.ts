import type { Files } from './snapshot.ts';

const MAX_LENGTH = 500;
const HIDDEN = '[…]';

/** `F0102 15:04:05.000000       1 main.go:42] ` */
const KLOG_HEADER = /^[IWEF]\d{4} [\d:.]+\s+\d+ [^\]]*\] ?/;
/** In the order of how well each kind of line explains a failure. */
const CAUSES = [/^F\d{4} /, /^(panic|fatal error|Error|error): /, /^E\d{4} /, /\S/];
/** Ignition's findings follow on lines of their own, and name a place but no value. */
const FINDING = /^(Report: )?(error|warning) at /;
const CREDENTIAL = /(?:auth|password|passwordHash|token|key-data)"?: *["']?([^\s"',}]{6,})/g;

/**
 * The line of a program's log that says why it failed, fit for a status: without its time, without
 * anything that may be a piece of an input, and of bounded length. Empty if the log is.
 */
export function causeIn(log: string, inputs: Files): string {
  const lines = log.split('\n');
  const at = CAUSES.map((kind) => lines.findLastIndex((line) => kind.test(line))).find(
    (index) => index >= 0,
  );
  if (at === undefined) return '';

  const [first = '', ...rest] = lines.slice(at);
  const findings = rest.filter((line) => FINDING.test(line)).slice(0, 3);
  const cause = [first.replace(KLOG_HEADER, ''), ...findings].map(withoutDocuments).join('; ');
  return oneLine(withoutValues(withoutCredentials(cause, inputs).slice(0, 8 * MAX_LENGTH)));
}

/** Text from outside, as one line of bounded length. */
export function oneLine(text: string): string {
  const line = text.replace(/[\s\p{Cc}]+/gu, ' ').trim();
  return line.length > MAX_LENGTH ? `${line.slice(0, MAX_LENGTH)}…` : line;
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
  }
  return safe;
}

/** Of what a line quotes, only names, paths and single marks are kept. */
function withoutValues(line: string): string {
  return line
    .replace(/\bdata:\S*,.*?(?=["'`]|$)/g, `data:${HIDDEN}`)
    .replace(/(?<=:\/\/)[^\s/]*@/g, '')
    .replace(/(:\/\/[^\s?"']*)\?[^\s"']*/g, '$1')
    .replace(/(?<!\w)(["'`])((?:\\.|(?!\1)[^\\])*)(\1|$)/g, (quoted, _, value: string) =>
      /^([\w./:@$[\]…-]{0,200}|\W)$/.test(value) ? quoted : HIDDEN,
    )
    .replace(/(?<!sha256:)(?<![\w+=])[\w+=]{24,}/g, (word) => (/\d/.test(word) ? HIDDEN : word))
    .replace(/\b0x[\da-f]{6,}/g, '0x…')
    .replace(/:\d+->/g, '->');
}
