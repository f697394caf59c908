/** Spells a host as certificates do: no brackets or zone on an IPv6 address, no final dot. */
export function bareHost(host: string): string {
  return host.replace(/^\[|%.*$|[\].]$/g, '').toLowerCase();
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || /^127(\.\d+){3}$/.test(host);
}

/** Whether a listener on this host is bound to every interface. */
export function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}

/** Gives a URL by which this machine can call a listener: a wildcard host becomes loopback. */
export function localUrl(boundUrl: string): string {
  return boundUrl.replace('//0.0.0.0:', '//127.0.0.1:').replace('//[::]:', '//[::1]:');
}
