const BAD_ESCAPE = /%(?![\da-f]{2})/i;
// eslint-disable-next-line no-control-regex -- exactly those that Go refuses
const CONTROL = /[\x00-\x1f\x7f]/;

/**
 * Returns a URL's scheme in lower case, `''` if it has none, or undefined if Go cannot parse it.
 * `URL` cannot decide this: it accepts white space and stray `%` signs that are fatal on a node.
 */
export function schemeOf(url: string): string | undefined {
  const [body, fragment] = cut(url, '#');
  if (CONTROL.test(body) || BAD_ESCAPE.test(fragment) || body.startsWith(':')) return undefined;
  const scheme = /^[a-z][a-z\d+.-]*(?=:)/i.exec(body)?.[0].toLowerCase() ?? '';
  const [rest] = cut(body.slice(scheme ? scheme.length + 1 : 0), '?');
  if (!rest.startsWith('/')) return scheme;
  if (BAD_ESCAPE.test(rest)) return undefined;
  return !rest.startsWith('//') || isAuthority(cut(rest.slice(2), '/')[0]) ? scheme : undefined;
}

export function isHttp(url: string | undefined): boolean {
  const scheme = schemeOf(url ?? '');
  return scheme === 'http' || scheme === 'https';
}

function isAuthority(authority: string): boolean {
  const at = authority.lastIndexOf('@');
  if (/[^\w.:~!$&'()*+,;=%@-]/.test(authority.slice(0, at + 1))) return false;
  const host = authority.slice(at + 1);
  if (/[ \\^`{|}]|%(?!25)[0-7]/.test(host)) return false;
  if (host.includes('[')) return isBracketedAddress(host);
  return !host.includes(':') || /^\d*$/.test(host.slice(host.lastIndexOf(':') + 1));
}

/** Older clients take anything in brackets. Those built with a current Go take only IPv6. */
function isBracketedAddress(host: string): boolean {
  const address = /^(\[[\da-f:.]+)(?:%25[^[]+)?\](?::\d*)?$/i.exec(host)?.[1];
  return address !== undefined && URL.canParse(`http://${address}]`);
}

function cut(text: string, separator: string): [string, string] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, ''] : [text.slice(0, at), text.slice(at + 1)];
}
