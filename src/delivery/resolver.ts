import { hasCode, messageOf } from '../base/errors.ts';
import type { Spec } from '../ignition/spec.ts';
import type { TemplateStore } from '../machines/template-store.ts';
import type { TokenBinding } from '../pools/pool-index.ts';
import { servedRender } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { TokenService } from '../tokens/service.ts';
import type { PayloadCache } from './cache.ts';
import { storeTimedOut, withDeadline } from './deadline.ts';
import { type Decision, waiting, type WaitReason } from './decision.ts';
import { denial } from './denial.ts';
import type { BeginFetch, Client, Served } from './fetch.ts';
import { HeldRequests } from './held-requests.ts';
import { machineBody } from './machine-body.ts';
import { hasOwnContent, type Unservable } from './variants.ts';

/** Ignition gives up on a response after 10 s, so no step may take a request past this. */
const DEADLINE_MS = 8000;
/** Any client is held this long for an open claim, which a healthy store closes at once. */
const CLAIM_HOLD_MS = 5000;

export interface PayloadRequest {
  /** The token, as it is or in base64. */
  credential: string;
  client: Client;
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
  templates: TemplateStore;
  beginFetch?: BeginFetch;
  /** Picks the revision for a token. By default, every token gets what its pool serves. */
  select?: (binding: TokenBinding) => Served | undefined;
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
    const { holdMs, onWaiting } = this.#options;
    const arrivedAt = performance.now();
    for (;;) {
      const decision = await this.#decide(request, arrivedAt + DEADLINE_MS);
      if (decision.outcome !== 'waiting' || !decision.binding) return decision;
      // No change of the pool would cure these.
      if (['overloaded', 'clock-in-doubt'].includes(decision.reason)) return decision;

      const { pool } = decision.binding;
      onWaiting(pool.name);
      const claimHoldMs = decision.reason === 'use-pending' ? CLAIM_HOLD_MS : 0;
      const leftMs =
        arrivedAt + Math.max(request.hold ? holdMs : 0, claimHoldMs) - performance.now();
      if (leftMs < 1 || request.gone()) return decision;
      if (this.#closing.aborted) return { ...decision, reason: 'shutting-down' };
      if (!request.reserve(0)) return decision;
      request.onHeld(decision);
      // The pool or the token may have changed while the decision was made.
      if (this.#isCurrent(decision.binding)) await this.#held.wait(pool.name, leftMs);
    }
  }

  #isCurrent(binding: TokenBinding): boolean {
    const { index } = this.#options.store;
    if (binding.kind === 'node') {
      const { digest, token, machine } = binding;
      if ((index.nodeToken(digest) ?? index.machines.token(digest)) !== token) return false;
      if (machine && index.machines.get(machine.name) !== machine) return false;
    }
    return index.pool(binding.pool.name) === binding.pool;
  }

  async #decide(request: PayloadRequest, deadline: number): Promise<Decision> {
    const { store, tokens, refusalIsFinal } = this.#options;
    let check = tokens.authenticate(request.credential);
    try {
      // The index may lack a new token or an extended expiry. Revoked and spent tokens stay so.
      if (refusalIsFinal && (check.state === 'unknown' || check.state === 'expired')) {
        await withDeadline(deadline, store.sync(), storeTimedOut);
        check = tokens.authenticate(request.credential);
      }
      if (check.state !== 'live') return denial(check, store.index, tokens.clock);
      const selected = this.#select(check.binding);
      if ('outcome' in selected) return selected;
      return await this.#serve(check.binding, selected, request, deadline);
    } catch (error) {
      const expected = hasCode(error, 'Unavailable') || hasCode(error, 'PayloadLost');
      const binding = check.state === 'live' ? check.binding : undefined;
      return waiting(binding, expected ? 'store-unavailable' : 'internal-error', messageOf(error));
    }
  }

  /** Returns the revision that the token gets, or else why its pool has nothing to serve. */
  #select(binding: TokenBinding): Served | Decision {
    const { failure, source } = binding.pool;
    const selected = this.#options.select?.(binding);
    const render = selected?.render ?? servedRender(binding.pool);
    if (source.kind === 'missing') return waiting(binding, 'pool-missing');
    if (render) return { render, revision: selected?.revision };
    return failure
      ? waiting(binding, 'render-failed', failure.message)
      : waiting(binding, 'warming');
  }

  /** Builds the node's body from a revision, and decides whether it may be sent. */
  async #serve(
    binding: TokenBinding,
    { render, revision }: Served,
    request: PayloadRequest,
    deadline: number,
  ): Promise<Decision> {
    const { tokens, cache, beginFetch } = this.#options;
    if (request.spec === 'none')
      return waiting(binding, 'spec-too-old', 'the client reads no spec 3');

    const node = binding.kind === 'node' ? binding.token : undefined;
    const machine = binding.kind === 'node' ? binding.machine : undefined;
    // A full server must say so before it builds a body or spends a use of the token.
    if (!request.reserve(0)) return waiting(binding, 'overloaded');
    let templates = machine && this.#options.templates.get(binding.pool, render);
    if (templates instanceof Promise)
      templates = await withDeadline(deadline, templates, storeTimedOut);
    const served: Served = { render, revision, templates };
    const { fetch, extra, problem } = beginFetch?.(binding, served, request.client) ?? {};
    if (problem) return waiting(binding, 'store-unavailable', problem);

    const spec = request.spec === 'any' ? undefined : request.spec;
    const form = { spec, gzip: request.gzip, extra };
    let body =
      machine && templates
        ? machineBody(cache, render, machine, templates, form)
        : cache.forNode(render, { ...form, node });
    if (body instanceof Promise) {
      const built = await withDeadline(deadline, body, () =>
        cache.isReading(render) ? storeTimedOut() : undefined,
      );
      if (!built) return waiting(binding, 'overloaded', 'the body was not built in time');
      body = built;
      // The token may have been revoked meanwhile.
      if (tokens.authenticate(request.credential).state !== 'live')
        return this.#decide(request, deadline);
    }
    if (!('chunks' in body)) return waiting(binding, unservableReason(binding, body), body.detail);
    if (!request.reserve(body.ownBytes)) return waiting(binding, 'overloaded');

    if (node?.maxUses === 1 && body.hasKernelArguments)
      return waiting(binding, 'second-fetch-needed');
    if (fetch?.id && body.hasKernelArguments) fetch.hasKernelArguments = true;
    const decision: Decision = { outcome: 'served', binding, chunks: body.chunks, served, fetch };
    if (node?.maxUses === undefined || !request.wantsBody || request.gone()) return decision;
    return (await this.#spendUse(binding, request, deadline)) ?? decision;
  }

  /** Spends a use of the token, or else returns why the payload must not be sent. */
  async #spendUse(
    binding: TokenBinding,
    request: PayloadRequest,
    deadline: number,
  ): Promise<Decision | undefined> {
    const { store, tokens } = this.#options;
    const claim = tokens.uses.claim(binding.digest);
    let sends = false;
    try {
      const granted = await withDeadline(deadline, claim.granted, storeTimedOut);
      if (request.gone()) return waiting(binding, 'store-unavailable', 'the client left first');
      sends = granted;
      if (granted) return undefined;
      const check = tokens.authenticate(request.credential);
      if (check.state === 'live') return waiting(binding, 'use-pending');
      return denial(check, store.index, tokens.clock);
    } finally {
      claim.close(sends ? 'sent' : 'unsent');
    }
  }
}

/** Names the addition that does not fit the payload. */
function unservableReason(binding: TokenBinding, { reason }: Unservable): WaitReason {
  if (reason !== 'node-config-conflict') return reason;
  if (binding.kind === 'node' && binding.machine) return 'machine-config-failed';
  return binding.kind === 'node' && hasOwnContent(binding.token) ? reason : 'check-in-conflict';
}
