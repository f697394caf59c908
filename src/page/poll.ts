const INTERVAL_MS = 3000;

/** Runs `refresh` at once and then at intervals, one call at a time, except while the tab is hidden. */
export async function poll(refresh: () => Promise<void>, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    if (!document.hidden) await refresh();
    await nextInterval();
  }
}

/** Resolves after the interval, or earlier if the tab's visibility changes. */
function nextInterval(): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(done, INTERVAL_MS);
    document.addEventListener('visibilitychange', done);
    function done(): void {
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', done);
      resolve();
    }
  });
}
