/** The largest size of one payload, and of one config after decompression. */
export const MAX_CONFIG_BYTES = 32 * 1024 * 1024;

/** The server holds a pool's files in memory, and digests them on the thread that serves. */
export const MAX_POOL_BYTES = 2 * MAX_CONFIG_BYTES;

/** How deeply objects and lists may nest. */
export const MAX_DEPTH = 64;

/** How many objects, lists and scalars a payload's inputs may hold, which bounds their memory. */
export const MAX_VALUES = 2_000_000;

/** How many values the aliases of one YAML file may stand for. */
export const MAX_ALIASED_VALUES = 100_000;

/** What the gzip data and YAML aliases of one payload's inputs may expand to together. */
export const MAX_EXPANDED_BYTES = 4 * MAX_CONFIG_BYTES;

export function mebibytes(bytes: number): string {
  return `${bytes / 1024 / 1024} MiB`;
}
