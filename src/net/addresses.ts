/** Strips the prefix that a dual-stack listener puts before an IPv4 address. */
export function plainAddress(address: string | undefined): string {
  return address?.startsWith('::ffff:') ? address.slice(7) : (address ?? 'unknown');
}
