/** Spells a host as certificates do: no brackets or zone on an IPv6 address, no final dot. */
export function bareHost(host: string): string {
  return host.replace(/^\[|%.*$|[\].]$/g, '').toLowerCase();
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || /^127(\.\d+){3}$/.test(host);
}
