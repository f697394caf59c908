import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolList } from '../http/admin/schemas.ts';
import { ApiError } from './api/client.ts';
import { printStderr, warn } from './output.ts';

const RETRY_MS = 250;
/** A server that cannot be asked to read its inputs usually notices an edit within this time. */
const NOTICE_MS = 2000;

/** Reads the status. With `sync`, the server first reads the inputs anew. */
export type ReadStatus = (sync?: true) => Promise<PoolList>;

/** Returns a function that reads a status which is no older than the inputs are at its call. */
export function syncedReader(read: ReadStatus): () => Promise<PoolList> {
  let hasWarned = false;
  let shown: string | undefined;

  async function readFromOlderServer(): Promise<PoolList> {
    if (!hasWarned) {
      warn('this server is too old to read its inputs on request, so it may miss a recent edit');
      hasWarned = true;
      await sleep(NOTICE_MS);
    }
    return read();
  }

  return async () => {
    for (;;) {
      try {
        return await read(true);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        // An older server refuses a query that it does not know.
        if (error.status === 400) return readFromOlderServer();
        if (error.status !== 503) throw error;
        if (error.message !== shown) printStderr(`waiting: ${error.message}`);
        shown = error.message;
        await sleep(RETRY_MS);
      }
    }
  };
}
