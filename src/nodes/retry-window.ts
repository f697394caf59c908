/** A node that is silent for this long has stopped asking. Ignition asks at least every 13 s. */
export const RETRY_WINDOW_MS = 30_000;
