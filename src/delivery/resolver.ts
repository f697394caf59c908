import { digestOf } from '../base/digest.ts';
import { hasCode, messageOf, PilotlightError } from '../base/errors.ts';
import type { Spec } from '../ignition/spec.ts';
import type { TokenBinding } from '../pools/pool-index.ts';
import type { Store } from '../pools/store.ts';
import { bindingState } from '../tokens/binding.ts';
import { spend } from '../tokens/node-token.ts';
import { hasOwnContent, type PayloadCache } from './cache.ts';
import type { Decision, WaitReason } from './decision.ts';
import { HeldRequests } from './held-requests.ts';

/** The client gives up on an answer after 10 s, so no step may take a request past this. */
const PATIENCE_MS = 8000;
const LEAST_PATIENCE_MS = 1000;
const BASE64 = /^[A-Za-z0-9+/]+={0,2}$/;

export interface PayloadRequest {
  /** The token, as it is or in base64. */
  credential: string;
  /** The newest spec that the client reads. */
  spec: Spec | 'any' | 'none';
  gzip: boolean;
  /** Whether to keep the request open for a payload that is not there yet. */
  hold: boolean;
  /** False for HEAD, which spends no use of a token. */
  wantsBody: boolean;
  /** Claims room to hold the request or send it a body, and for bytes that it shares with none. */
  reserve: (ownBytes: number) => boolean;
  /** Whether the client has hung up. */
  gone: () => boolean;
  /** Told why, each time that the request begins to wait. */
  onHeld: (decision: Decision) => void;
}

export interface ResolverOptions {
  store: Store;
  cache: PayloadCache;
  holdMs: number;
  /** Whether a refusal ends the node's boot, and so must not rest on a view that may be behind. */
  refusalIsFinal: boolean;
  onWaiting: (poolName: string) => void;
}

/** Decides what a node that presents a token gets. */
export class PayloadResolver {
  readonly #options: ResolverOptions;
  readonly #room: HeldRequests;
  readonly #closing: AbortSignal;

  /** Once `closing` aborts no request is held, but payloads at hand are still served. */
  constructor(options: ResolverOptions, closing: AbortSignal) {
    this.#options = options;
    this.#room = new HeldRequests(options.store.index, closing);
    this.#closing = closing;
  }

  get held(): number {
    return this.#room.size;
  }

  async resolve(ask: PayloadRequest): Promise<Decision> {
    const { store, holdMs, onWaiting } = this.#options;
    const arrivedAt = performance.now();
    for (;;) {
      const decision = await this.#judge(ask, arrivedAt + PATIENCE_MS);
      if (decision.outcome !== 'waiting' || !decision.binding) return decision;
      if (decision.reason === 'overloaded') return decision;

      const { pool } = decision.binding;
      onWaiting(pool.name);
      const leftMs = arrivedAt + holdMs - performance.now();
      if (!ask.hold || leftMs < 1 || ask.gone()) return decision;
      if (this.#closing.aborted) return { ...decision, reason: 'shutting-down' };
      if (!ask.reserve(0)) return decision;
      ask.onHeld(decision);
      // The pool may have changed while the decision was made.
      if (store.index.pool(pool.name) === pool) await this.#room.wait(pool.name, leftMs);
    }
  }

  async #judge(ask: PayloadRequest, deadline: number): Promise<Decision> {
    const { store, refusalIsFinal } = this.#options;
    let found = this.#identify(ask.credential);
    try {
      if (refusalIsFinal && mayBeOutdated(found)) {
        await before(deadline, store.sync());
        found = this.#identify(ask.credential);
      }
      return 'outcome' in found ? found : await this.#serve(found, ask, deadline);
    } catch (error) {
      const expected = hasCode(error, 'Unavailable') || hasCode(error, 'PayloadLost');
      const binding = 'outcome' in found ? undefined : found;
      return waiting(binding, expected ? 'store-unavailable' : 'internal-error', messageOf(error));
    }
  }

  /** The one live claim on a token, or else the decision on it. */
  #identify(credential: string): TokenBinding | Decision {
    const { index } = this.#options.store;
    let bindings = index.bindings(digestOf(credential));
    if (bindings.length === 0 && BASE64.test(credential)) {
      // Whoever encodes a token from a file or an `echo` encodes its newline too.
      bindings = index.bindings(digestOf(Buffer.from(credential, 'base64').toString().trim()));
    }
    const now = Date.now();
    const [live, other] = bindings.filter((binding) => bindingState(binding, now) === 'live');
    if (live) return other ? waiting(live, 'token-shared') : live;

    const [binding] = bindings;
    const state = binding && bindingState(binding, now);
    const reason = state && state !== 'live' ? (`token-${state}` as const) : 'token-unknown';
    return { outcome: 'refused', binding, reason };
  }

  async #serve(binding: TokenBinding, ask: PayloadRequest, deadline: number): Promise<Decision> {
    const { render, failure, source } = binding.pool;
    if (source.kind === 'missing') return waiting(binding, 'pool-missing');
    if (!render && !failure) return waiting(binding, 'warming');
    if (!render) return waiting(binding, 'render-failed', failure?.message);
    if (ask.spec === 'none') return waiting(binding, 'spec-too-old', 'the client reads no spec 3');

    const node = binding.kind === 'node' ? binding.token : undefined;
    // Before a body is made, or a use of the token is spent.
    if (!ask.reserve(hasOwnContent(node) ? render.bytes : 0)) return waiting(binding, 'overloaded');
    const spec = ask.spec === 'any' ? undefined : ask.spec;
    let body = this.#options.cache.get(render, { spec, gzip: ask.gzip, node });
    if (body instanceof Promise) {
      body = await before(deadline, body);
      // The token may have been revoked meanwhile.
      const found = this.#identify(ask.credential);
      if ('outcome' in found) return this.#judge(ask, deadline);
    }
    if (!('bytes' in body)) return waiting(binding, body.reason, body.detail);

    if (node?.maxUses !== undefined) {
      if (node.maxUses === 1 && body.hasKernelArguments) {
        return waiting(binding, 'second-fetch-needed');
      }
      if (ask.wantsBody && !ask.gone() && !(await this.#spend(node.digest))) {
        const found = this.#identify(ask.credential);
        return 'outcome' in found ? found : { outcome: 'refused', binding, reason: 'token-spent' };
      }
    }
    return { outcome: 'served', binding, bytes: body.bytes };
  }

  /** Has no deadline of ours: giving up on a write that then lands would waste the use. */
  async #spend(digest: string): Promise<boolean> {
    const { store } = this.#options;
    return (
      (await store.nodeTokens.update(digest, (token) => spend(token, Date.now()))) !== undefined
    );
  }
}

function waiting(binding: TokenBinding | undefined, reason: WaitReason, detail?: string): Decision {
  return { outcome: 'waiting', binding, reason, detail };
}

/** A token may be newer than our view, and an expiry may be lifted. Other ends are for good. */
function mayBeOutdated(found: TokenBinding | Decision): boolean {
  if (!('outcome' in found) || found.outcome !== 'refused') return false;
  return found.reason === 'token-unknown' || found.reason === 'token-expired';
}

function before<T>(deadline: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => reject(new PilotlightError('Unavailable', 'the answer was not ready in time')),
      Math.max(deadline - performance.now(), LEAST_PATIENCE_MS),
    );
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
