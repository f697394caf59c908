/** Undefined if the text is not JSON. The parser's own error would quote it, secrets and all. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
