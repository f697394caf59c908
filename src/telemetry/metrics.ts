import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { NodeEvent, RequestEvent } from '../nodes/events.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import { FAILURE_CODES, type Pool, POOL_STATES, type PoolState } from '../pools/pool.ts';
import type { AttemptReport } from '../render/controller.ts';
import { RequestCounts, type Sample } from './request-counts.ts';

const PREFIX = 'ign_server_';

/** The Prometheus metrics that `/metrics` serves. No label value comes from a request. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #requests = new RequestCounts();
  readonly #latency = this.#histogram(
    'request_duration_seconds',
    'Time from a request for a payload to the end of its answer, including any hold.',
    [0.005, 0.025, 0.1, 0.5, 2, 10, 60],
    ['outcome'],
  );
  readonly #attempts = this.#counter('payload_cache_miss_total', 'Render attempts.');
  readonly #renderTime = this.#histogram(
    'payload_generation_seconds',
    'Time that a successful render took.',
    [5, 15, 30, 45, 60],
  );
  readonly #stageTime = this.#histogram(
    'render_stage_seconds',
    'Time spent in one stage of a render.',
    [0.1, 1, 5, 15, 60, 300],
    ['renderer', 'stage'],
  );
  readonly #failures = this.#counter('render_failures_total', 'Failed render attempts.', ['code']);
  readonly #handshakes = this.#counter(
    'tls_handshake_failures_total',
    'Failed TLS handshakes of nodes.',
    ['reason'],
  );
  readonly #checkInTime = this.#histogram(
    'check_in_seconds',
    "Time from a node's fetch to its check-in.",
    [15, 30, 60, 120, 300, 600, 1200, 3600],
  );
  readonly #rotations = this.#counter('token_rotation_total', 'Token rotations.');

  constructor() {
    for (const code of FAILURE_CODES) this.#failures.inc({ code }, 0);
    for (const reason of ['tls-certificate-rejected', 'tls-failed'])
      this.#handshakes.inc({ reason }, 0);
    this.#sampled(Gauge, 'process_resident_memory_bytes', 'Resident memory.', [], () => [
      [{}, process.memoryUsage.rss()],
    ]);
    this.#sampled(Counter, 'process_cpu_seconds_total', 'User and system CPU time.', [], () => {
      const { user, system } = process.cpuUsage();
      return [[{}, (user + system) / 1e6]];
    });
  }

  get contentType(): string {
    return this.#registry.contentType;
  }

  text(): Promise<string> {
    return this.#registry.metrics();
  }

  /** Adds a gauge that is read at each scrape. */
  gauge(name: string, help: string, read: () => number): void {
    this.#sampled(Gauge, PREFIX + name, help, [], () => [[{}, read()]]);
  }

  /** Adds a counter that is read at each scrape. */
  count(name: string, help: string, read: () => number): void {
    this.#sampled(Counter, PREFIX + name, help, [], () => [[{}, read()]]);
  }

  /** Adds the series that exist for each pool. They are removed with their pool. */
  followPools(index: PoolIndex, stateOf: (pool: Pool) => PoolState, signal: AbortSignal): void {
    index.subscribe((name) => {
      if (!index.pool(name)) this.#requests.forget(name);
    }, signal);
    this.#sampled(
      Counter,
      `${PREFIX}requests_total`,
      'Requests for a payload.',
      ['pool', 'outcome', 'reason'],
      () => this.#requests.byReason(index.pools()),
    );
    this.#sampled(Counter, `${PREFIX}get_request`, 'Payloads served.', ['nodePool'], () =>
      this.#requests.servedByNodePool(),
    );
    const help = '1 for the state that a pool is in, 0 for the others.';
    this.#sampled(Gauge, `${PREFIX}pool_state`, help, ['pool', 'state'], function* () {
      for (const pool of index.pools()) {
        const current = stateOf(pool);
        for (const state of POOL_STATES) yield [{ pool: pool.name, state }, +(state === current)];
      }
    });
  }

  /** Adds a gauge by pool that is read at each scrape. */
  poolGauge(name: string, help: string, read: () => Iterable<[pool: string, value: number]>): void {
    this.#sampled(Gauge, PREFIX + name, help, ['pool'], () =>
      Array.from(read(), ([pool, value]) => [{ pool }, value]),
    );
  }

  noteFailedHandshake({ reason }: NodeEvent): void {
    this.#handshakes.inc({ reason });
  }

  noteRequest(event: RequestEvent): void {
    this.#requests.note(event);
    this.#latency.observe({ outcome: event.outcome }, event.durationMs / 1000);
  }

  noteRenderAttempt({ renderer, stages, outcome }: AttemptReport): void {
    this.#attempts.inc();
    let total = 0;
    for (const { name: stage, startedAt, endedAt = startedAt } of stages) {
      const seconds = (endedAt - startedAt) / 1000;
      this.#stageTime.observe({ renderer, stage }, seconds);
      total += seconds;
    }
    if (outcome.kind === 'rendered') this.#renderTime.observe(total);
    if (outcome.kind === 'failed') this.#failures.inc({ code: outcome.failure.code });
  }

  noteCheckIn(seconds: number): void {
    this.#checkInTime.observe(seconds);
  }

  noteRotation(): void {
    this.#rotations.inc();
  }

  #counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name: PREFIX + name, help, labelNames, registers: [this.#registry] });
  }

  #histogram(name: string, help: string, buckets: number[], labelNames: string[] = []): Histogram {
    const registers = [this.#registry];
    return new Histogram({ name: PREFIX + name, help, buckets, labelNames, registers });
  }

  /** Adds a metric whose values are kept elsewhere, and copied at each scrape. */
  #sampled(
    Metric: typeof Counter | typeof Gauge,
    name: string,
    help: string,
    labelNames: string[],
    read: () => Iterable<Sample>,
  ): void {
    const collect = (): void => {
      metric.reset();
      for (const [labels, value] of read()) metric.inc(labels, value);
    };
    const metric = new Metric({ name, help, labelNames, registers: [this.#registry], collect });
  }
}
