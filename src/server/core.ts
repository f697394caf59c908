import type { Logger } from 'pino';
import { pause } from '../base/wait.ts';
import { PayloadCache } from '../delivery/cache.ts';
import { PayloadResolver } from '../delivery/resolver.ts';
import type { ConfigEngine } from '../ignition/engine.ts';
import { gatherer, type Replicas } from '../net/peer-client.ts';
import { DOCTOR_USER_AGENT, type NodeEvent, type RequestEvent } from '../nodes/events.ts';
import { type Gather, Observations } from '../nodes/observations.ts';
import type { Store } from '../pools/store.ts';
import { type Renderers, RenderPlanner } from '../render/planner.ts';
import type { Settings } from '../settings/serve.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { addGauges } from './gauges.ts';
import { Leader } from './leader.ts';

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
  planner: RenderPlanner;
  cache: PayloadCache;
  resolver: PayloadResolver;
  observations: Observations;
  gather: Gather;
  onRequest: (event: RequestEvent) => void;
  onFailedHandshake: (event: NodeEvent) => void;
  onRotation: () => void;
  /** Resolves when the background work has stopped and cleaned up. */
  stopped: Promise<unknown>;
}

/** When `stopping` aborts, rendering and holding end. What is at hand can still be served. */
export function startCore(settings: Settings, parts: CoreParts, stopping: AbortSignal): Core {
  const { store, renderers, engine, metrics, log } = parts;
  const { index } = store;
  const onRotation = (): void => metrics.noteRotation();

  const planner = new RenderPlanner(index, renderers, stopping);
  const cache = new PayloadCache({ store, engine, log, maxBytes: settings.cacheSize });
  const leader = new Leader({
    store,
    planner,
    engine,
    log,
    timeoutMs: settings.renderTimeout,
    concurrency: settings.renderConcurrency,
    rotateEveryMs: settings.rotateEvery,
    onAttempt: (report) => metrics.noteRenderAttempt(report),
    onRotation,
  });
  const resolver = new PayloadResolver(
    {
      store,
      cache,
      holdMs: settings.hold,
      refusalIsFinal: settings.unknownToken === 'refuse',
      onWaiting: (pool) => leader.renderController?.noteWaitingNode(pool),
    },
    stopping,
  );
  const observations = new Observations(index, (pool) => leader.renderController?.progress(pool));
  const gather = gatherer(observations, parts.replicas, log);

  function onRequest(event: RequestEvent): void {
    log.info(event, 'request');
    const pool = index.pool(event.pool ?? '');
    // A download that outlasts its pool must not bring the pool's series back.
    metrics.noteRequest(pool ? event : { ...event, pool: undefined, nodePool: undefined });
    observations.noteRequest(event);
    const delivered = event.outcome === 'served' && event.method === 'GET';
    if (pool && delivered && event.userAgent !== DOCTOR_USER_AGENT) store.pools.markReached?.(pool);
  }

  function onFailedHandshake(event: NodeEvent): void {
    const { address, reason, detail } = event;
    log.info({ address, reason, detail }, 'TLS handshake failed');
    metrics.noteFailedHandshake(event);
    observations.noteRequest(event);
  }

  const core = { ...parts, planner, cache, resolver, observations, gather };
  addGauges({ ...core, leader }, stopping);
  const stopped = Promise.all([
    leader.run(stopping),
    cache.follow(stopping),
    parts.replicas && hearOfWaitingNodes(leader, gather, stopping),
  ]);
  return { ...core, onRequest, onFailedHandshake, onRotation, stopped };
}

/** A node may be waiting at another replica than the one that renders. */
async function hearOfWaitingNodes(
  leader: Leader,
  gather: Gather,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const { renderController } = leader;
    if (renderController?.wantsToHearOfNodes) {
      const { items } = await gather('waiting');
      for (const { pool = '' } of items) renderController.noteWaitingNode(pool);
    }
    await pause(ASK_REPLICAS_EVERY_MS, signal);
  }
}
