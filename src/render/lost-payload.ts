import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { latestRender } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';

/** Returns a handler that takes a lost payload from its pools, and asks the leader for a new one. */
export function lostPayloadHandler(
  store: Pick<Store, 'index' | 'pools'>,
  log: Logger,
): (digest: string, cause: Error) => Promise<void> {
  return async (digest, cause) => {
    for (const pool of store.index.pools()) {
      const lost = latestRender(pool);
      if (lost?.digest !== digest) continue;
      log.error({ pool: pool.name, digest, cause: cause.message }, 'stored payload lost');
      await store.pools.update(pool.name, (stored) => {
        const render = latestRender(stored);
        const unchanged = render?.digest === digest && render.renderedAt === lost.renderedAt;
        return unchanged ? { render: undefined, renderRequest: randomUUID() } : undefined;
      });
    }
  };
}
