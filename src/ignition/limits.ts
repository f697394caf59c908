/** For one config, after decompression, and for one payload. */
export const MAX_CONFIG_BYTES = 32 * 1024 * 1024;

/** How deeply objects and lists may nest. */
export const MAX_DEPTH = 64;
