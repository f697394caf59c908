const TOKEN = "[\\w!#$%&'*+.^`{|}~-]";
const ESCAPED_TOKEN = "(?:[\\w!#$&'*+.^`{|}~-]|%[\\da-fA-F]{2})";
const QUOTED = String.raw`"(?:[ !#-\[\]-~]|\\[abfnrtv\\"])*"`;
const TYPE = `(?:[xX]-|text|image|audio|video|application|message|multipart)${TOKEN}*/${TOKEN}*`;
const HEADER = new RegExp(
  `^data:(?:${TYPE})?(?:;${TOKEN}+=(?:${ESCAPED_TOKEN}+|${QUOTED}))*(;base64)?,`,
);
const MAX_HEADER_LENGTH = 4096;

export function isDataUrl(url: string | undefined): url is string {
  return url?.slice(0, 5).toLowerCase() === 'data:';
}

/** Says why Ignition, which is far stricter than a browser, cannot decode a `data:` URL. */
export function dataUrlProblem(url: string): string | undefined {
  if (/[\r\n]/.test(url)) return 'holds a line break; in YAML, write it on one line without | or >';
  const parts = split(url);
  if (!parts) return 'must start like data:, or data:;base64, or data:text/plain;charset=utf-8,';
  const { data, isBase64 } = parts;
  if (isBase64) {
    const unpadded = data.slice(0, -2) + data.slice(-2).replace(/=+$/, '');
    if (/[^A-Za-z\d+/]/.test(unpadded)) return 'holds a character that is not standard base64';
    return data.length % 4 ? 'holds base64 that is cut off or lacks its = padding' : undefined;
  }
  if (/%(?![\da-f]{2})/i.test(data)) return 'holds a stray %; write it as %25';
  if (/[^\w!$%&'()*+,./:;=?@~-]/.test(data)) {
    return 'holds a space or another character that must be percent-encoded';
  }
  return undefined;
}

/** The bytes of a `data:` URL, or undefined if it has a problem. */
export function decodeDataUrl(url: string): Buffer | undefined {
  const parts = dataUrlProblem(url) ? undefined : split(url);
  if (!parts) return undefined;
  if (parts.isBase64) return Buffer.from(parts.data, 'base64');
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- decodeURIComponent takes only UTF-8
  return Buffer.from(unescape(parts.data), 'latin1');
}

export function encodeDataUrl(text: string): string {
  return `data:,${percentEncode(text)}`;
}

/** The detour through UTF-8 replaces a lone surrogate, on which `encodeURIComponent` throws. */
export function percentEncode(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}

function split(url: string): { data: string; isBase64: boolean } | undefined {
  const match = HEADER.exec(url.slice(0, MAX_HEADER_LENGTH));
  return match ? { data: url.slice(match[0].length), isBase64: Boolean(match[1]) } : undefined;
}
