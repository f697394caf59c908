import type { LogLine } from '../support/log.ts';
import { trueTime } from './clock-offsets.ts';
import type { Target } from './target.ts';

export interface RenderHistory {
  logs: LogLine[][];
  /** When a replica first reported each payload as current, by digest. */
  publishedAt: Map<string, number>;
  /** The stored payloads that the run itself destroyed. */
  corrupted: { digest: string; at: number }[];
}

/** Returns the log of every server process, past and present. */
export function logsOf({ replicas }: Target): LogLine[][] {
  return replicas.flatMap(({ processes }) => processes.map((server) => server.logs()));
}

export function countRenderTimeouts(target: Target): number {
  return logsOf(target).flatMap((log) => log.filter(({ code }) => code === 'Timeout')).length;
}

const timeOf = ({ time }: LogLine) => trueTime(Date.parse(String(time)));

/**
 * A second successful render of a payload is a duplicate, unless the first was lost: its server
 * stopped leading before any replica showed the payload, or the stored copy was corrupted.
 */
export function countRenders({ logs, publishedAt, corrupted }: RenderHistory) {
  const lines = (message: string) => logs.flat().filter(({ msg }) => msg === message);
  const terms = lines('took the lease');
  // A server on a directory leads from its start.
  const handovers = (terms.length > 0 ? terms : logs.flatMap((log) => log.slice(0, 1))).map(timeOf);
  const renders = lines('payload rendered').sort((a, b) => timeOf(a) - timeOf(b));

  const duplicates: string[] = [];
  const lastAt = new Map<string, number>();
  for (const render of renders) {
    const [digest, at] = [String(render.digest), timeOf(render)];
    const before = lastAt.get(digest);
    lastAt.set(digest, at);
    if (before === undefined) continue;
    const isBetween = (time: number) => before <= time && time <= at;
    const unpublished = at < (publishedAt.get(digest) ?? Infinity) && handovers.some(isBetween);
    const destroyed = corrupted.some((it) => it.digest === digest && isBetween(it.at));
    if (!unpublished && !destroyed) duplicates.push(`${render.pools} at ${render.time}`);
  }
  const redone = renders.length - lastAt.size - duplicates.length;
  return { renders: renders.length, redone, duplicates };
}
