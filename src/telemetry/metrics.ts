import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { NodeEvent, RequestEvent } from '../nodes/events.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import { FAILURE_CODES, type Pool, POOL_STATES, type PoolState } from '../pools/pool.ts';
import type { AttemptReport } from '../render/controller.ts';
import { RequestCounts } from './request-counts.ts';

const PREFIX = 'ign_server_';

/** Everything behind `/metrics`. No label value comes from a request. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #requests = new RequestCounts();
  readonly #latency = this.#histogram(
    'request_duration_seconds',
    'Time from a request for a payload to the end of its answer, the hold included.',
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
  readonly #rotations = this.#counter('token_rotation_total', 'Token rotations.');

  constructor() {
    for (const code of FAILURE_CODES) this.#failures.inc({ code }, 0);
    for (const reason of ['tls-certificate-rejected', 'tls-failed'])
      this.#handshakes.inc({ reason }, 0);
    this.#gauge('process_resident_memory_bytes', 'Resident memory.', () =>
      process.memoryUsage.rss(),
    );
    this.#sampledCounter('process_cpu_seconds_total', 'User and system CPU time.', [], () => {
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
    this.#gauge(PREFIX + name, help, read);
  }

  /** Adds a counter that is read at each scrape. */
  count(name: string, help: string, read: () => number): void {
    this.#sampledCounter(PREFIX + name, help, [], () => [[{}, read()]]);
  }

  /** Adds the series that exist for each pool. They go when their pool does. */
  followPools(index: PoolIndex, stateOf: (pool: Pool) => PoolState, signal: AbortSignal): void {
    index.subscribe((name) => {
      if (!index.pool(name)) this.#requests.forget(name);
    }, signal);
    this.#sampledCounter(
      `${PREFIX}requests_total`,
      'Requests for a payload.',
      ['pool', 'outcome', 'reason'],
      () => this.#requests.byReason(index.pools()),
    );
    this.#sampledCounter(`${PREFIX}get_request`, 'Payloads served.', ['nodePool'], () =>
      this.#requests.servedByNodePool(),
    );
    new Gauge({
      name: `${PREFIX}pool_state`,
      help: '1 for the state that a pool is in, 0 for the others.',
      labelNames: ['pool', 'state'],
      registers: [this.#registry],
      collect() {
        this.reset();
        for (const pool of index.pools()) {
          const now = stateOf(pool);
          for (const state of POOL_STATES) this.set({ pool: pool.name, state }, +(state === now));
        }
      },
    });
  }

  /** Adds a gauge by pool that is read at each scrape. */
  poolGauge(name: string, help: string, read: () => Iterable<[pool: string, value: number]>): void {
    new Gauge({
      name: PREFIX + name,
      help,
      labelNames: ['pool'],
      registers: [this.#registry],
      collect() {
        this.reset();
        for (const [pool, value] of read()) this.set({ pool }, value);
      },
    });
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

  #gauge(name: string, help: string, read: () => number): void {
    new Gauge({
      name,
      help,
      registers: [this.#registry],
      collect() {
        this.set(read());
      },
    });
  }

  /** A counter that is kept elsewhere, and copied at each scrape. */
  #sampledCounter(
    name: string,
    help: string,
    labelNames: string[],
    read: () => Iterable<[labels: Record<string, string>, value: number]>,
  ): void {
    new Counter({
      name,
      help,
      labelNames,
      registers: [this.#registry],
      collect() {
        this.reset();
        for (const [labels, value] of read()) this.inc(labels, value);
      },
    });
  }
}
