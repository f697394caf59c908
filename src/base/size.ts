/** Formats a size for people, such as `1.5 MiB`. */
export function formatSize(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20
    ? `${(bytes / 1024).toFixed(1)} KiB`
    : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** Words a size and the limit that it exceeds, such as `40.5 MiB, over the limit of 32 MiB`. */
export function overLimit(bytes: number, limit: number): string {
  // A rounded size must not look equal to the limit.
  const isClose = bytes < 2 ** 20 || formatSize(bytes) === formatSize(limit);
  const size = isClose ? `${bytes} bytes` : formatSize(bytes);
  return `${size}, over the limit of ${limit % 2 ** 20 ? `${limit} bytes` : `${limit / 2 ** 20} MiB`}`;
}
