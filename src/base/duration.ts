const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const PART = /(\d+(?:\.\d+)?)(ms|[dhms])/g;

export const DURATION_HINT = 'a duration with a unit, such as 500ms, 8s, 5m or 5h30m';

/** Returns the milliseconds in a text such as `5h30m`, or undefined. A unit is never guessed. */
export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  let total = 0;
  const rest = text.replace(PART, (_, amount: string, unit: keyof typeof UNIT_MS) => {
    total += Number(amount) * UNIT_MS[unit];
    return '';
  });
  return text !== '' && rest === '' && total <= Number.MAX_SAFE_INTEGER
    ? Math.round(total)
    : undefined;
}

/** Formats a duration for people, in its two largest units: `5h30m`, `12s`, `250ms`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  let rest = Math.round(ms / 1000) * 1000;
  const parts = (['d', 'h', 'm', 's'] as const).map((unit) => {
    const amount = Math.floor(rest / UNIT_MS[unit]);
    rest -= amount * UNIT_MS[unit];
    return amount > 0 ? `${amount}${unit}` : '';
  });
  const first = parts.findIndex(Boolean);
  return parts.slice(first, first + 2).join('');
}
