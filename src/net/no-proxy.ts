import { BlockList, isIP } from 'node:net';
import { bareHost, isLoopback } from '../base/host.ts';

/** Whether Go's HTTP client would reach `url` directly. An entry may be a comma-separated list. */
export function bypassesProxy(url: URL, noProxy: string[]): boolean {
  const host = bareHost(url.hostname);
  const entries = noProxy.flatMap((entry) => entry.toLowerCase().split(','));
  return isLoopback(host) || entries.some((one) => matchesNoProxy(one.trim(), host, portOf(url)));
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
