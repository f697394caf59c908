/** A node that the inventory declares. It stays the same object while its row is unchanged. */
export interface Machine {
  name: string;
  pool: string;
  /** In lower case, with colons. */
  mac?: string | undefined;
  /** In lower case, with dashes. */
  uuid?: string | undefined;
  /** Every column, the four above included, by its name in lower case. An empty cell is ''. */
  variables: Record<string, string>;
}

/** Returns a MAC as `52:54:00:ab:cd:ef`, from any usual spelling, or undefined if it is none. */
export function normalizeMac(text: string): string | undefined {
  const groups = text.trim().split(/[:.\s-]/);
  const width = 12 / groups.length;
  // Only a spelling with six groups may leave out leading zeros, as macOS and Solaris do.
  const padded = groups.map((group) => (width === 2 && group ? group.padStart(2, '0') : group));
  const digits = padded.join('').toLowerCase();
  if (!/^[\da-f]{12}$/.test(digits) || padded.some(({ length }) => length !== width)) return;
  return digits.replace(/..(?!$)/g, '$&:');
}

/**
 * Returns a UUID in lower case with dashes, or undefined if the text is none. Firmware that has no
 * UUID reports all zeros or all ones, which therefore identify no machine.
 */
export function normalizeUuid(text: string): string | undefined {
  if (/^[\s{}0-]*$|^[\s{}f-]*$/i.test(text)) return undefined;
  const uuid = /^\{?([\da-f]{8})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{12})\}?$/;
  return uuid.exec(text.trim().toLowerCase())?.slice(1).join('-');
}
