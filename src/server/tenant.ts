import { pause } from '../base/wait.ts';
import { checkInFit } from '../check-in/fit.ts';
import type { CheckInEndpoint } from '../check-in/service.ts';
import { PayloadCache } from '../delivery/cache.ts';
import type { Decision } from '../delivery/decision.ts';
import { PayloadResolver } from '../delivery/resolver.ts';
import type { ConfigEngine } from '../ignition/engine.ts';
import type { MachineService } from '../machines/service.ts';
import { gatherer } from '../net/peer-client.ts';
import { DOCTOR_USER_AGENT, type NodeEvent, type RequestEvent } from '../nodes/events.ts';
import type { NodeHistory } from '../nodes/history.ts';
import { type Gather, Observations } from '../nodes/observations.ts';
import { readPayload } from '../pools/read-payload.ts';
import type { Store } from '../pools/store.ts';
import { lostPayloadHandler } from '../render/lost-payload.ts';
import { RenderPlanner } from '../render/planner.ts';
import type { FitCheck } from '../render/publish.ts';
import { poolState } from '../render/pool-state.ts';
import { mergeRenderer } from '../renderers/merge.ts';
import { urlRenderer } from '../renderers/url.ts';
import type { RevisionService } from '../revisions/service.ts';
import type { Settings } from '../settings/serve.ts';
import { TokenService } from '../tokens/service.ts';
import type { Backend } from './backend.ts';
import { Leader } from './leader.ts';
import { openMachines } from './machines.ts';
import { type NodeTracking, startNodeTracking } from './node-tracking.ts';
import { openRevisions } from './revisions.ts';
import type { Shared } from './shared.ts';

const POLL_REPLICAS_EVERY_MS = 10_000;

/** The parts that render and serve the pools of one store. */
export interface Tenant extends Shared {
  store: Store;
  engine: ConfigEngine;
  leader: Leader;
  checkFit: FitCheck;
  planner: RenderPlanner;
  tokens: TokenService;
  machines: MachineService;
  revisions: RevisionService;
  cache: PayloadCache;
  resolver: PayloadResolver;
  observations: Observations;
  gather: Gather;
  history: NodeHistory;
  tracking: NodeTracking;
  onRequest: (event: RequestEvent, decision: Decision) => void;
  onFailedHandshake: (event: NodeEvent) => void;
  /** Resolves when the background work has stopped and cleaned up. */
  stopped: Promise<unknown>;
  /** Stops following the store, and stores the rest of the history. Call it after the last request. */
  close(): Promise<void>;
}

/**
 * Builds the tenant of an open backend and starts its background work. When `stopping` aborts, it
 * stops rendering and holding requests, but still serves the payloads that exist.
 */
export async function startTenant(
  settings: Settings,
  backend: Backend,
  endpoint: CheckInEndpoint,
  shared: Shared,
  stopping: AbortSignal,
): Promise<Tenant> {
  const { tasks: engine, metrics, log, namespaceOf } = shared;
  const { store, pod, replicas } = backend;
  const { index } = store;

  const tokens = new TokenService(store, () => metrics.noteRotation());
  // Nodes are still answered after `stopping`, so what decides an answer must outlast that signal.
  const closed = new AbortController();
  const machines = await openMachines(settings, { store, tokens }, shared, closed.signal);
  const tracking = await startNodeTracking(backend, { tokens, endpoint }, shared, stopping);
  const { history, beginFetch } = tracking;
  const renderers = { merge: mergeRenderer(engine), url: urlRenderer(), pod };
  const planner = new RenderPlanner(index, renderers, stopping);
  const { revisions, leadRevisions } = await openRevisions(
    settings,
    { store, planner, machines, history },
    shared,
  );
  store.pools.showStates?.({
    of: (pool) => poolState(pool, planner.planFor(pool), revisions.settledRender(pool)),
    subscribe: (listener, signal) => planner.subscribe(listener, signal),
  });
  const takeFromPools = lostPayloadHandler(store, log);
  const onPayloadLost = (digest: string, cause: Error): Promise<void> =>
    takeFromPools(digest, cause).then(() => revisions.renderAgain(digest));
  const { cacheSize } = settings;
  const onTooLarge = (pool: string, bytes: number): void =>
    log.warn(
      { pool, bytes, cacheSize },
      'payload too large for --cache-size; each request reads the store',
    );
  const cache = new PayloadCache({
    store: { index, payloads: { read: (digest) => readPayload(store, digest) } },
    engine,
    maxBytes: cacheSize,
    onPayloadLost,
    onTooLarge,
  });
  const checkFit = checkInFit(store, engine);
  const leader = new Leader({
    store,
    planner,
    engine,
    log,
    timeoutMs: settings.renderTimeout,
    concurrency: settings.renderConcurrency,
    rotateEveryMs: settings.rotateEvery,
    onAttempt: (report) => metrics.noteRenderAttempt(report),
    tokens,
    machines,
    leadRevisions,
    namespaceOf,
    checkFit,
  });
  const resolver = new PayloadResolver(
    {
      store: { index, sync: () => tokens.machines.sync() },
      tokens,
      templates: machines.templates,
      cache,
      beginFetch,
      select: (binding) => revisions.select(binding),
      holdMs: settings.hold,
      refusalIsFinal: settings.unknownToken === 'refuse',
      onWaiting: (pool) => leader.renderController?.noteWaitingNode(pool),
    },
    stopping,
  );
  const observations = new Observations(
    index,
    (pool) => leader.renderController?.progress(pool),
    () => machines.progress,
    namespaceOf,
  );
  const gather = gatherer(observations, replicas, log);

  function onRequest(event: RequestEvent, decision: Decision): void {
    log.info(event, 'request');
    const pool = index.pool(event.pool ?? '');
    // A download that outlasts its pool must not bring the pool's metric series back.
    metrics.noteRequest(pool ? event : { ...event, pool: undefined, nodePool: undefined });
    observations.noteRequest(event);
    history.noteRequest(event, decision);
    const delivered = event.outcome === 'served' && event.method === 'GET';
    if (pool && delivered && event.userAgent !== DOCTOR_USER_AGENT) store.pools.markReached?.(pool);
  }

  function onFailedHandshake(event: NodeEvent): void {
    const { address, reason, detail } = event;
    log.info({ address, reason, detail }, 'TLS handshake failed');
    metrics.noteFailedHandshake(event);
    observations.noteRequest(event);
  }

  const stopped = Promise.all([
    machines.run(stopping),
    leader.run(stopping),
    cache.preload(stopping),
    tracking.stopped,
    replicas && pollWaitingNodes(leader, gather, stopping),
  ]);
  const parts = { store, engine, leader, planner, tokens, cache, resolver, observations, gather };
  return {
    ...shared,
    ...parts,
    checkFit,
    machines,
    revisions,
    history,
    tracking,
    onRequest,
    onFailedHandshake,
    stopped,
    close() {
      closed.abort();
      return tracking.close();
    },
  };
}

/** Tells the render controller about nodes that wait at other replicas, while this one leads. */
async function pollWaitingNodes(
  leader: Leader,
  gather: Gather,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const { renderController } = leader;
    if (renderController?.hasFailingCostlyRender) {
      const { items } = await gather('waiting');
      for (const { pool = '' } of items) renderController.noteWaitingNode(pool);
    }
    await pause(POLL_REPLICAS_EVERY_MS, signal);
  }
}
