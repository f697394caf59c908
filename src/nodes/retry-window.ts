/** Ignition retries within 5 s of a response held for 8 s. A node silent for this long has left. */
export const RETRY_WINDOW_MS = 30_000;
