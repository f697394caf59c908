import { hasCode, messageOf, PilotlightError } from '../base/errors.ts';
import type { Spec } from '../ignition/spec.ts';
import type { TokenBinding } from '../pools/pool-index.ts';
import { servedRender } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { TokenCheck } from '../tokens/binding.ts';
import type { TokenService } from '../tokens/service.ts';
import type { PayloadCache } from './cache.ts';
import type { Decision, WaitReason } from './decision.ts';
import { HeldRequests } from './held-requests.ts';
import { hasOwnContent } from './variants.ts';

/** Ignition gives up on a response after 10 s, so no step may take a request past this. */
const DEADLINE_MS = 8000;
const MIN_STEP_TIMEOUT_MS = 1000;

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
  /** Reserves a request slot and `ownBytes` of memory. Returns false if the server is full. */
  reserve: (ownBytes: number) => boolean;
  /** Whether the client has hung up. */
  gone: () => boolean;
  /** Is called with the reason each time that the request begins to wait. */
  onHeld: (decision: Decision) => void;
}

export interface ResolverOptions {
  store: Pick<Store, 'index' | 'sync'>;
  tokens: TokenService;
  cache: PayloadCache;
  holdMs: number;
  /** Whether a refusal ends the node's boot, and so must not rest on an index that may lag. */
  refusalIsFinal: boolean;
  onWaiting: (poolName: string) => void;
}

/** Decides what a node that presents a token gets. */
export class PayloadResolver {
  readonly #options: ResolverOptions;
  readonly #held: HeldRequests;
  readonly #closing: AbortSignal;

  /** Once `closing` aborts no request is held, but existing payloads are still served. */
  constructor(options: ResolverOptions, closing: AbortSignal) {
    this.#options = options;
    this.#held = new HeldRequests(options.store.index, closing);
    this.#closing = closing;
  }

  get held(): number {
    return this.#held.size;
  }

  async resolve(request: PayloadRequest): Promise<Decision> {
    const { store, holdMs, onWaiting } = this.#options;
    const arrivedAt = performance.now();
    for (;;) {
      const decision = await this.#decide(request, arrivedAt + DEADLINE_MS);
      if (decision.outcome !== 'waiting' || !decision.binding) return decision;
      if (decision.reason === 'overloaded') return decision;

      const { pool } = decision.binding;
      onWaiting(pool.name);
      const leftMs = arrivedAt + holdMs - performance.now();
      if (!request.hold || leftMs < 1 || request.gone()) return decision;
      if (this.#closing.aborted) return { ...decision, reason: 'shutting-down' };
      if (!request.reserve(0)) return decision;
      request.onHeld(decision);
      // The pool may have changed while the decision was made.
      if (store.index.pool(pool.name) === pool) await this.#held.wait(pool.name, leftMs);
    }
  }

  async #decide(request: PayloadRequest, deadline: number): Promise<Decision> {
    const { store, tokens, refusalIsFinal } = this.#options;
    let check = tokens.authenticate(request.credential);
    try {
      // The index may lack a new token or an extended expiry. Revoked and spent tokens stay so.
      if (refusalIsFinal && (check.state === 'unknown' || check.state === 'expired')) {
        await withDeadline(deadline, store.sync());
        check = tokens.authenticate(request.credential);
      }
      if (check.state !== 'live') return denial(check);
      return await this.#serve(check.binding, request, deadline);
    } catch (error) {
      const expected = hasCode(error, 'Unavailable') || hasCode(error, 'PayloadLost');
      const binding = check.state === 'live' ? check.binding : undefined;
      return waiting(binding, expected ? 'store-unavailable' : 'internal-error', messageOf(error));
    }
  }

  async #serve(
    binding: TokenBinding,
    request: PayloadRequest,
    deadline: number,
  ): Promise<Decision> {
    const { tokens, cache } = this.#options;
    const { failure, source } = binding.pool;
    const render = servedRender(binding.pool);
    if (source.kind === 'missing') return waiting(binding, 'pool-missing');
    if (!render && !failure) return waiting(binding, 'warming');
    if (!render) return waiting(binding, 'render-failed', failure?.message);
    if (request.spec === 'none')
      return waiting(binding, 'spec-too-old', 'the client reads no spec 3');

    const node = binding.kind === 'node' ? binding.token : undefined;
    const ownBytes = hasOwnContent(node) ? render.bytes : 0;
    // A full server must say so before it builds a body or spends a use of the token.
    if (!request.reserve(ownBytes)) return waiting(binding, 'overloaded');
    const spec = request.spec === 'any' ? undefined : request.spec;
    let body = cache.get(render, { spec, gzip: request.gzip, node });
    if (body instanceof Promise) {
      body = await withDeadline(deadline, body);
      // The token may have been revoked meanwhile.
      if (tokens.authenticate(request.credential).state !== 'live')
        return this.#decide(request, deadline);
    }
    if (!('bytes' in body)) return waiting(binding, body.reason, body.detail);

    if (node?.maxUses === 1 && body.hasKernelArguments)
      return waiting(binding, 'second-fetch-needed');
    const spendsUse = node?.maxUses !== undefined && request.wantsBody && !request.gone();
    if (spendsUse && !(await tokens.spendUse(node.digest))) {
      const check = tokens.authenticate(request.credential);
      return denial(check.state === 'live' ? { state: 'spent', binding } : check);
    }
    return { outcome: 'served', binding, bytes: body.bytes };
  }
}

function waiting(binding: TokenBinding | undefined, reason: WaitReason, detail?: string): Decision {
  return { outcome: 'waiting', binding, reason, detail };
}

function denial({ state, binding }: Exclude<TokenCheck, { state: 'live' }>): Decision {
  if (state === 'shared') return waiting(binding, 'token-shared');
  return { outcome: 'refused', binding, reason: `token-${state}` };
}

function withDeadline<T>(deadline: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => reject(new PilotlightError('Unavailable', 'the answer was not ready in time')),
      Math.max(deadline - performance.now(), MIN_STEP_TIMEOUT_MS),
    );
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
