/** The environment in which a command reports what `probed` reads. */
export const PROBE_ENV = { NODE_OPTIONS: `--import=${new URL('probe.js', import.meta.url)}` };

/** What `probe.js` has reported of one kind in a command's output. */
export function probed(output: string, kind: 'variable' | 'route'): string[] {
  return [...output.matchAll(new RegExp(`^probe ${kind} (.*)$`, 'gm'))].map(([, rest]) => rest);
}
