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

/** Gives the local time of day, with the date unless that is today's. */
export function moment(time: string, now: number): string {
  const date = new Date(time);
  if (date.toDateString() === new Date(now).toDateString()) return clock(date.getTime());
  const day = date.toLocaleDateString(undefined, { month: 'short', day: 'numeric' });
  return `${day}, ${clock(date.getTime())}`;
}

/** Gives a time both ways, as in "5 min ago (14:02:11)". */
export function when(time: string, now: number): string {
  const ahead = Date.parse(time) - now;
  // The server's own time is known only to the second.
  return `${ahead > 2000 ? `in ${span(ahead)}` : ago(time, now)} (${moment(time, now)})`;
}

/** Lists the first few names, and counts the rest. */
export function someOf(names: string[], shown = 8): string {
  const rest = names.length - shown;
  return names.slice(0, shown).join(', ') + (rest > 0 ? ` and ${number(rest)} more` : '');
}

/** Joins the parts that are present into one line. */
export function line(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(' · ');
}
