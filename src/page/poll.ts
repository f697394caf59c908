const EVERY_MS = 3000;

/** Runs `refresh` now and then again and again, one at a time, and never while the tab is hidden. */
export async function poll(refresh: () => Promise<void>, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    if (!document.hidden) await refresh();
    await nextTurn();
  }
}

/** Comes early when the tab is shown again. */
function nextTurn(): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(go, EVERY_MS);
    document.addEventListener('visibilitychange', go);
    function go(): void {
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', go);
      resolve();
    }
  });
}
