export function number(value: number): string {
  return value.toLocaleString('en');
}

/** `count(2, 'node')` is "2 nodes". */
export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** Formats a duration in its largest unit, and never below zero. */
export function span(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

/** Formats a duration that may be under a second. */
export function fineSpan(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  return ms < 10_000 ? `${(ms / 1000).toFixed(1)} s` : span(ms);
}

export function ago(time: string, now: number): string {
  return `${span(now - Date.parse(time))} ago`;
}

export function clock(time: number): string {
  return new Date(time).toLocaleTimeString(undefined, { hourCycle: 'h23' });
}

/** Joins the parts that are present into one line. */
export function line(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(' · ');
}
