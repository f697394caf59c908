import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { SLOT_BYTES } from '../net/request-limiter.ts';

const MOST_BY_DEFAULT = 10_000;
/** For the other listeners, the store and renders. */
const FILES_KEPT = 1024;

export interface Limits {
  memoryBytes: number;
  openFiles: number;
}

/** How many connections of nodes fit in half of the memory, and in the files that may be open. */
export function connectionsWithin({ memoryBytes, openFiles }: Limits): number {
  const files = Math.max(openFiles - FILES_KEPT, openFiles / 4);
  return Math.floor(Math.min(MOST_BY_DEFAULT, memoryBytes / 2 / SLOT_BYTES, files));
}

export function processLimits(): Limits {
  return {
    // Without a cgroup limit this is 0, undefined or huge, by the version of Node.js.
    memoryBytes: Math.min(process.constrainedMemory() || Infinity, totalmem()),
    openFiles: openFilesLimit(),
  };
}

function openFilesLimit(): number {
  try {
    const limits = readFileSync('/proc/self/limits', 'utf8');
    return Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}
