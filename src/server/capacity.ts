import { readFileSync } from 'node:fs';
import { totalmem } from 'node:os';
import { SLOT_BYTES } from '../net/request-limiter.ts';

const MAX_DEFAULT_CONNECTIONS = 10_000;
/** File descriptors that are left for the other listeners, the store and renders. */
const RESERVED_FILES = 1024;
/** Threads map this much for code, stacks and malloc arenas, and leave most of it unused. */
const RESERVED_ADDRESS_SPACE = 768 * 2 ** 20;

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
    openFiles: procNumber('limits', /^Max open files +(\d+)/m) ?? Infinity,
  };
}

/** The memory that the process can fill: its cgroup's limit, the machine's, or `ulimit -v`. */
export function usableMemory(): number {
  const addressSpace = procNumber('limits', /^Max address space +(\d+)/m) ?? Infinity;
  const mapped = (procNumber('status', /^VmSize:\s+(\d+)/m) ?? 0) * 1024;
  const unmapped = Math.max(0, addressSpace - mapped - RESERVED_ADDRESS_SPACE);
  return Math.min(processLimits().memoryBytes, unmapped);
}

/** Returns undefined for a limit that is `unlimited`, and on systems without `/proc`. */
function procNumber(file: string, pattern: RegExp): number | undefined {
  try {
    const digits = pattern.exec(readFileSync(`/proc/self/${file}`, 'utf8'))?.[1];
    return digits === undefined ? undefined : Number(digits);
  } catch {
    return undefined;
  }
}
