import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { SLOT_BYTES } from '../net/request-limiter.ts';

const MAX_DEFAULT_CONNECTIONS = 10_000;
/** File descriptors that are left for the other listeners, the store and renders. */
const RESERVED_FILES = 1024;

export interface Limits {
  memoryBytes: number;
  openFiles: number;
}

/** How many node connections fit in half of the memory and within the limit on open files. */
export function connectionsWithin({ memoryBytes, openFiles }: Limits): number {
  const files = Math.max(openFiles - RESERVED_FILES, openFiles / 4);
  return Math.floor(Math.min(MAX_DEFAULT_CONNECTIONS, memoryBytes / 2 / SLOT_BYTES, files));
}

export function processLimits(): Limits {
  return {
    // Without a cgroup limit this is 0, undefined or huge, depending on the version of Node.js.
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
