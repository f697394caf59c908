// Parsers for the values of flags. Each throws an error that says what it expects.
import { isIP, isIPv6 } from 'node:net';
import { DURATION_HINT, formatDuration, parseDuration } from '../base/duration.ts';
import type { Address } from '../net/listener.ts';
import type { Flag } from './flags.ts';

type Parser<T> = (text: string) => T;

const BOOLEAN = /^(true|false|1|0)$/i;
const TRUE = /^(true|1)$/i;
const SIZE_UNITS: Record<string, number> = { '': 1, K: 2 ** 10, M: 2 ** 20, G: 2 ** 30 };

function expected(what: string, text: string): Error {
  return new Error(`expected ${what}, but got ${JSON.stringify(text)}`);
}

/** A flag with no value. Its variable takes `true` or `false`. */
export function toggle(help: string): Flag<boolean> & { default: string } {
  const parse = (text: string): boolean => {
    if (!BOOLEAN.test(text)) throw expected('true or false', text);
    return TRUE.test(text);
  };
  return { help, default: 'false', parse };
}

export function text(value: string): string {
  if (value === '') throw expected('a value', value);
  return value;
}

export function namespaceName(value: string): string {
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(value)) return value;
  const rule = /[,\s]/.test(value.trim()) ? '' : ', in lower-case letters, digits and hyphens';
  throw expected(`the name of one namespace${rule}`, value);
}

export function list(value: string): string[] {
  return text(value)
    .split(',')
    .map((item) => item.trim());
}

export function oneOf<const T extends string>(choices: readonly T[]): Parser<T> {
  return (value) => {
    const choice = choices.find((one) => one === value);
    if (choice === undefined) throw expected(`one of ${choices.join(', ')}`, value);
    return choice;
  };
}

export function count(max = Number.MAX_SAFE_INTEGER): Parser<number> {
  return (value) => {
    if (!/^[1-9]\d*$/.test(value)) throw expected('a whole number from 1 up', value);
    if (Number(value) > max) throw expected(`at most ${max}`, value);
    return Number(value);
  };
}

/** Parses a duration into milliseconds. */
export function duration({ minMs = 0, maxMs = Infinity } = {}): Parser<number> {
  return (value) => {
    const ms = parseDuration(value);
    if (ms === undefined) throw expected(DURATION_HINT, value);
    if (ms < minMs) throw expected(`at least ${formatDuration(minMs)}`, value);
    if (ms > maxMs) throw expected(`at most ${formatDuration(maxMs)}`, value);
    return ms;
  };
}

/** Parses a size into bytes. */
export function size(value: string): number {
  const [, amount, unit = ''] = /^([1-9]\d{0,11})(?:([KMG])iB?|B)?$/.exec(value) ?? [];
  if (!amount) throw expected('a size such as 512KiB, 256MiB or 1GiB', value);
  return Number(amount) * (SIZE_UNITS[unit] ?? 1);
}

/** An absent host, as in `:9090`, is every IPv4 interface. Port 0 is any free one. */
export function address(value: string): Address {
  const [, bracketed, name, port] = /^(?:\[(.+)\]|([\w.-]*)):(\d{1,5})$/.exec(value) ?? [];
  if (!port || Number(port) > 65_535 || (bracketed && !isIPv6(bracketed))) {
    throw expected('HOST:PORT, such as 0.0.0.0:9090 or [::]:9090', value);
  }
  return { host: bracketed ?? (name || '0.0.0.0'), port: Number(port) };
}

/** Parses addresses and CIDR ranges, or `true` for any and `false` for none. */
export function networks(value: string): string[] | boolean {
  if (BOOLEAN.test(value)) return TRUE.test(value);
  return list(value).map((network) => {
    const [, host = '', bits = '1'] = /^([^/%]+)(?:\/([1-9]\d{0,2}))?$/.exec(network) ?? [];
    if (isIP(host) && Number(bits) <= (isIPv6(host) ? 128 : 32)) return network;
    throw expected('addresses or ranges such as 10.0.0.0/8', network);
  });
}

/** Its errors never repeat the value, which may hold a password. */
export function baseUrl(value: string): URL {
  const url = URL.parse(value);
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new Error('expected a URL such as https://ignition.example.com:9090');
  }
  if (url.username || url.password || url.search || url.hash) {
    throw new Error('expected a URL with no credentials, query or fragment');
  }
  return url;
}
