/** Escapes, as JSON would, the characters that move a cursor, end a line or reorder text. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, jsonEscape);
}

/** Writes one UTF-16 code unit as a JSON escape, such as `\u001b`. */
export function jsonEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
