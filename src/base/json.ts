/** Returns undefined for invalid JSON, because the parser's error would quote secrets in it. */
export function tryParseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
