import { unescape } from 'node:querystring';
import { basicCredentials } from '../../../net/basic-auth.ts';
import type { Files } from '../inputs/manifests.ts';

const MAX_LENGTH = 500;
const HIDDEN = '[…]';
/** The source in `read udp 10.0.0.7:41234->10.0.0.2:53`, which differs from one pod to the next. */
const SOURCE_ADDRESS = /(?<=(tcp|udp)[46]? )\S+:\d+->/g;
/** The user name and password in a proxy's URL, whose scheme may be left out. */
const PROXY_LOGIN = /([^\s:/]*):(?!\/\/)(\S+)@/g;
const CREDENTIAL = /(?:auth|password|passwordHash|token|key-data)"?: *["']?([^\s"',}]{6,})/g;

/** Joins log lines, and hides whatever in them may be a credential or a piece of `inputs`. */
export function redact(lines: string[], inputs: Files): string {
  const text = withoutCredentials(lines.map(withoutDocuments).join('; '), inputs);
  return withoutValues(text.slice(0, 8 * MAX_LENGTH));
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

/** Turns text from another program into one line of bounded length. */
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
      const basicAuth = basicCredentials(user, password);
      for (const form of [basicAuth, password, unescape(password)]) {
        safe = safe.replaceAll(form, HIDDEN);
      }
    }
  }
  return safe;
}

/** Hides data URLs, long tokens, and quoted text other than a name, a path or one character. */
function withoutValues(line: string): string {
  return withoutUrlSecrets(line)
    .replace(/\bdata:\S*,.*?(?=["'`]|$)/g, `data:${HIDDEN}`)
    .replace(/(?<!\w)(["'`])((?:\\.|(?!\1)[^\\])*)(\1|$)/g, (quoted, _, value: string) =>
      /^([\w./:@$[\]…-]{0,200}|\W)$/.test(value) ? quoted : HIDDEN,
    )
    .replace(/(?<!sha256:)(?<![\w+=])[\w+=]{24,}/g, (word) => (/\d/.test(word) ? HIDDEN : word))
    .replace(/\b0x[\da-f]{6,}/g, '0x…')
    .replace(SOURCE_ADDRESS, '');
}
