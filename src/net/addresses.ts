/** An IPv4 client of a dual-stack listener, as its operator knows it. */
export function plainAddress(address: string | undefined): string {
  return address?.startsWith('::ffff:') ? address.slice(7) : (address ?? 'unknown');
}
