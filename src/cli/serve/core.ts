import type { Logger } from 'pino';
import { PayloadCache } from '../../payloads/cache.ts';
import type { ConfigEngine } from '../../payloads/engine.ts';
import { Gate } from '../../payloads/gate.ts';
import { Leader } from '../../payloads/leader.ts';
import { Plans, type Renderers } from '../../payloads/plans.ts';
import { poolState } from '../../payloads/status.ts';
import { claimState } from '../../pools/catalog.ts';
import type { Store } from '../../pools/store.ts';
import { claimsOf } from '../../pools/tokens.ts';
import type { Metrics } from '../../telemetry/metrics.ts';
import { Observations } from '../../telemetry/observations.ts';
import type { Visit } from '../../telemetry/visit.ts';
import type { Settings } from '../settings.ts';

export interface CoreParts {
  store: Store;
  renderers: Renderers;
  engine: ConfigEngine;
  metrics: Metrics;
  log: Logger;
}

/** Everything between an open store and the listeners. */
export interface Core extends CoreParts {
  plans: Plans;
  cache: PayloadCache;
  gate: Gate;
  observations: Observations;
  onVisit: (visit: Visit) => void;
  onRotation: () => void;
  /** Resolves when the background work has stopped and cleaned up. */
  stopped: Promise<unknown>;
}

/** When `stopping` aborts, rendering and holding end. What is at hand can still be served. */
export function startCore(settings: Settings, parts: CoreParts, stopping: AbortSignal): Core {
  const { store, renderers, engine, metrics, log } = parts;
  const { catalog } = store;
  const onRotation = (): void => metrics.noteRotation();

  const plans = new Plans(catalog, renderers, stopping);
  const cache = new PayloadCache({ store, engine, log, maxBytes: settings.cacheSize });
  const leader = new Leader({
    store,
    plans,
    engine,
    log,
    timeoutMs: settings.renderTimeout,
    concurrency: settings.renderConcurrency,
    rotateEveryMs: settings.rotateEvery,
    onAttempt: (report) => metrics.noteAttempt(report),
    onRotation,
  });
  const gate = new Gate(
    {
      store,
      cache,
      holdMs: settings.hold,
      refusalIsFinal: settings.unknownToken === 'refuse',
      onWaiting: (pool) => leader.worker?.noteWaitingNode(pool),
    },
    stopping,
  );
  const observations = new Observations(catalog, leader);

  function onVisit(visit: Visit): void {
    log.info(visit, 'request');
    const pool = catalog.pool(visit.pool ?? '');
    // A download that outlasts its pool must not bring the pool's series back.
    metrics.noteVisit(pool ? visit : { ...visit, pool: undefined, nodePool: undefined });
    observations.noteVisit(visit);
    if (pool && visit.outcome === 'served' && visit.method === 'GET') store.markReached(pool);
  }

  metrics.followPools(catalog, (pool) => poolState(pool, plans.of(pool)), stopping);
  metrics.gauge('payload_cache_total', 'Tokens that would get a payload now.', () =>
    servableTokens(store),
  );
  metrics.gauge('cache_bytes', 'Memory taken by payloads.', () => cache.bytes);
  metrics.gauge('held_requests', 'Requests held open for a payload.', () => gate.held);
  metrics.gauge('leader', '1 on the replica that renders.', () => (leader.worker ? 1 : 0));
  metrics.gauge('render_queue_depth', 'Renders that are due and wait for their turn.', () => {
    return leader.worker?.queueDepth ?? 0;
  });

  const stopped = Promise.all([leader.run(stopping), cache.follow(stopping)]);
  return { ...parts, plans, cache, gate, observations, onVisit, onRotation, stopped };
}

function servableTokens(store: Store): number {
  return store.catalog
    .pools()
    .filter(({ render, source }) => render && source.kind !== 'missing')
    .flatMap((pool) => claimsOf(store, pool))
    .filter((claim) => claimState(claim, Date.now()) === 'live').length;
}
