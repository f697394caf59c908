// Chooses the proxy that a node would use, by the rules of Go's HTTP client.
import { BlockList, isIP } from 'node:net';
import { unescape } from 'node:querystring';
import { bareHost, isLoopback } from '../base/host.ts';
import type { ProxySettings } from '../ignition/user-data.ts';
import { StepFailure } from './steps.ts';

export function proxyFor(url: URL, settings: ProxySettings): URL | undefined {
  const proxy = url.protocol === 'https:' ? settings.httpsProxy : settings.httpProxy;
  const host = bareHost(url.hostname);
  const exceptions = (settings.noProxy ?? []).flatMap((entry) => entry.split(','));
  if (!proxy || isLoopback(host)) return undefined;
  if (exceptions.some((entry) => matchesNoProxy(entry.trim().toLowerCase(), host, portOf(url)))) {
    return undefined;
  }
  if (URL.canParse(proxy)) return new URL(proxy);
  const cause = "the proxy's URL has no usable host and port";
  throw new StepFailure('parse', cause, 'Correct ignition.proxy.');
}

export function proxyAuthorization({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  const login = Buffer.from(unescape(`${username}:${password}`)).toString('base64');
  return { 'proxy-authorization': `Basic ${login}` };
}

export function portOf({ port, protocol }: URL): number {
  return Number(port || (protocol === 'https:' ? 443 : 80));
}

/** `example.com` covers that name and those below it; `.example.com` only those below. */
function matchesNoProxy(entry: string, host: string, port: number): boolean {
  if (entry === '*') return true;
  const [, network, bits] = /^(.+)\/(\d{1,3})$/.exec(entry) ?? [];
  if (network) return isInRange(host, network, Number(bits));

  const [, bracketed, plain, onlyPort] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(entry) ?? [];
  if (onlyPort && Number(onlyPort) !== port) return false;
  const name = (bracketed ?? plain ?? entry).replace(/^\*\./, '.');
  if (isIP(name)) return isInRange(host, name, isIP(name) === 4 ? 32 : 128);
  if (name === '' || isIP(host)) return false;
  return name.startsWith('.') ? host.endsWith(name) : `.${host}`.endsWith(`.${name}`);
}

function isInRange(address: string, network: string, bits: number): boolean {
  const version = isIP(network);
  if (version === 0 || version !== isIP(address) || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const range = new BlockList();
  range.addSubnet(network, bits, family);
  return range.check(address, family);
}
