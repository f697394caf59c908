import type { Logger } from 'pino';
import { gatherer, type Replicas } from '../../http/peers.ts';
import { PayloadCache } from '../../payloads/cache.ts';
import type { ConfigEngine } from '../../payloads/engine.ts';
import { Gate } from '../../payloads/gate.ts';
import { Leader } from '../../payloads/leader.ts';
import { Plans, type Renderers } from '../../payloads/plans.ts';
import type { Store } from '../../pools/store.ts';
import { pause } from '../../pools/wait.ts';
import type { Metrics } from '../../telemetry/metrics.ts';
import { type Gather, Observations } from '../../telemetry/observations.ts';
import { DOCTOR, type Sighting, type Visit } from '../../telemetry/visit.ts';
import { addGauges } from '../../telemetry/gauges.ts';
import type { Settings } from '../settings.ts';

const ASK_REPLICAS_EVERY_MS = 10_000;

export interface CoreParts {
  store: Store;
  replicas: Replicas | undefined;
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
  gather: Gather;
  onVisit: (visit: Visit) => void;
  onFailedHandshake: (sighting: Sighting) => void;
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
  const gather = gatherer(observations, parts.replicas, log);

  function onVisit(visit: Visit): void {
    log.info(visit, 'request');
    const pool = catalog.pool(visit.pool ?? '');
    // A download that outlasts its pool must not bring the pool's series back.
    metrics.noteVisit(pool ? visit : { ...visit, pool: undefined, nodePool: undefined });
    observations.noteAttempt(visit);
    const delivered = visit.outcome === 'served' && visit.method === 'GET';
    if (pool && delivered && visit.userAgent !== DOCTOR) store.markReached(pool);
  }

  function onFailedHandshake(sighting: Sighting): void {
    const { address, reason, detail } = sighting;
    log.info({ address, reason, detail }, 'TLS handshake failed');
    metrics.noteFailedHandshake(sighting);
    observations.noteAttempt(sighting);
  }

  const core = { ...parts, plans, cache, gate, observations, gather };
  addGauges({ ...core, leader }, stopping);
  const stopped = Promise.all([
    leader.run(stopping),
    cache.follow(stopping),
    parts.replicas && hearOfWaitingNodes(leader, gather, stopping),
  ]);
  return { ...core, onVisit, onFailedHandshake, onRotation, stopped };
}

/** A node may be waiting at another replica than the one that renders. */
async function hearOfWaitingNodes(
  leader: Leader,
  gather: Gather,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const { worker } = leader;
    if (worker?.wantsToHearOfNodes) {
      const { items } = await gather('waiting');
      for (const { pool = '' } of items) worker.noteWaitingNode(pool);
    }
    await pause(ASK_REPLICAS_EVERY_MS, signal);
  }
}
