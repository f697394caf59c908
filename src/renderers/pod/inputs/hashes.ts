// The hashes by which a token Secret names the inputs that it expects: 32-bit FNV-1a, in hex.

export function hashText(text: string): string {
  let hash = 0x811c9dc5;
  for (const byte of Buffer.from(text)) hash = Math.imul(hash ^ byte, 0x01000193);
  return (hash >>> 0).toString(16).padStart(8, '0');
}

/** HyperShift hashes bytes as Go prints them: `[104 105]`. */
export function hashBytes(bytes: Uint8Array): string {
  return hashText(`[${bytes.join(' ')}]`);
}

/** Hashes a ConfigMap's data. The result is empty if there are no keys. */
export function hashData(data: Record<string, string>): string {
  const keys = Object.keys(data).sort();
  return keys.length > 0 ? hashText(keys.map((key) => `${key}\0${data[key]}\0`).join('')) : '';
}
