/** A host as certificates spell it: no brackets or zone on an IPv6 address, no final dot. */
export function bareHost(host: string): string {
  return host.replace(/^\[|%.*$|[\].]$/g, '').toLowerCase();
}
