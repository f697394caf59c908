import type { Spec } from '../ignition/spec.ts';
import { type Claim, claimState } from '../pools/catalog.ts';
import { hasCode, messageOf, PilotlightError } from '../pools/errors.ts';
import { spend } from '../pools/node-token.ts';
import type { Store } from '../pools/store.ts';
import { digestOf } from '../pools/token.ts';
import { hasOwnContent, type PayloadCache } from './cache.ts';
import type { Verdict, WaitReason } from './verdict.ts';
import { WaitingRoom } from './waiting-room.ts';

/** The client gives up on an answer after 10 s, so no step may take a request past this. */
const PATIENCE_MS = 8000;
const LEAST_PATIENCE_MS = 1000;
const BASE64 = /^[A-Za-z0-9+/]+={0,2}$/;

export interface Ask {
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
  takeSeat: (ownBytes: number) => boolean;
  /** Whether the client has hung up. */
  gone: () => boolean;
  /** Told why, each time that the request begins to wait. */
  onHeld: (verdict: Verdict) => void;
}

export interface GateOptions {
  store: Store;
  cache: PayloadCache;
  holdMs: number;
  /** Whether a refusal ends the node's boot, and so must not rest on a view that may be behind. */
  refusalIsFinal: boolean;
  onWaiting: (poolName: string) => void;
}

/** Decides what a node that presents a token gets. */
export class Gate {
  readonly #options: GateOptions;
  readonly #room: WaitingRoom;
  readonly #closing: AbortSignal;

  /** Once `closing` aborts no request is held, but payloads at hand are still served. */
  constructor(options: GateOptions, closing: AbortSignal) {
    this.#options = options;
    this.#room = new WaitingRoom(options.store.catalog, closing);
    this.#closing = closing;
  }

  get held(): number {
    return this.#room.size;
  }

  async admit(ask: Ask): Promise<Verdict> {
    const { store, holdMs, onWaiting } = this.#options;
    const arrivedAt = performance.now();
    for (;;) {
      const verdict = await this.#judge(ask, arrivedAt + PATIENCE_MS);
      if (verdict.outcome !== 'waiting' || !verdict.claim) return verdict;
      if (verdict.reason === 'overloaded') return verdict;

      const { pool } = verdict.claim;
      onWaiting(pool.name);
      const leftMs = arrivedAt + holdMs - performance.now();
      if (!ask.hold || leftMs < 1 || ask.gone()) return verdict;
      if (this.#closing.aborted) return { ...verdict, reason: 'shutting-down' };
      if (!ask.takeSeat(0)) return verdict;
      ask.onHeld(verdict);
      // The pool may have changed while the verdict was made.
      if (store.catalog.pool(pool.name) === pool) await this.#room.wait(pool.name, leftMs);
    }
  }

  async #judge(ask: Ask, deadline: number): Promise<Verdict> {
    const { store, refusalIsFinal } = this.#options;
    let found = this.#identify(ask.credential);
    try {
      if (refusalIsFinal && mayBeOutdated(found)) {
        await before(deadline, store.confirm());
        found = this.#identify(ask.credential);
      }
      return 'outcome' in found ? found : await this.#serve(found, ask, deadline);
    } catch (error) {
      const expected = hasCode(error, 'Unavailable') || hasCode(error, 'PayloadLost');
      const claim = 'outcome' in found ? undefined : found;
      return waiting(claim, expected ? 'store-unavailable' : 'internal-error', messageOf(error));
    }
  }

  /** The one live claim on a token, or else the verdict on it. */
  #identify(credential: string): Claim | Verdict {
    const { catalog } = this.#options.store;
    let claims = catalog.claims(digestOf(credential));
    if (claims.length === 0 && BASE64.test(credential)) {
      // Whoever encodes a token from a file or an `echo` encodes its newline too.
      claims = catalog.claims(digestOf(Buffer.from(credential, 'base64').toString().trim()));
    }
    const now = Date.now();
    const [live, other] = claims.filter((claim) => claimState(claim, now) === 'live');
    if (live) return other ? waiting(live, 'token-shared') : live;

    const [claim] = claims;
    const state = claim && claimState(claim, now);
    const reason = state && state !== 'live' ? (`token-${state}` as const) : 'token-unknown';
    return { outcome: 'refused', claim, reason };
  }

  async #serve(claim: Claim, ask: Ask, deadline: number): Promise<Verdict> {
    const { render, failure, source } = claim.pool;
    if (source.kind === 'missing') return waiting(claim, 'pool-missing');
    if (!render && !failure) return waiting(claim, 'warming');
    if (!render) return waiting(claim, 'render-failed', failure?.message);
    if (ask.spec === 'none') return waiting(claim, 'spec-too-old', 'the client reads no spec 3');

    const node = claim.kind === 'node' ? claim.token : undefined;
    // Before a body is made, or a use of the token is spent.
    if (!ask.takeSeat(hasOwnContent(node) ? render.bytes : 0)) return waiting(claim, 'overloaded');
    const spec = ask.spec === 'any' ? undefined : ask.spec;
    let body = this.#options.cache.get(render, { spec, gzip: ask.gzip, node });
    if (body instanceof Promise) {
      body = await before(deadline, body);
      // The token may have been revoked meanwhile.
      const found = this.#identify(ask.credential);
      if ('outcome' in found) return this.#judge(ask, deadline);
    }
    if (!('bytes' in body)) return waiting(claim, body.reason, body.detail);

    if (node?.maxUses !== undefined) {
      if (node.maxUses === 1 && body.hasKernelArguments) {
        return waiting(claim, 'second-fetch-needed');
      }
      if (ask.wantsBody && !ask.gone() && !(await this.#spend(node.digest))) {
        const found = this.#identify(ask.credential);
        return 'outcome' in found ? found : { outcome: 'refused', claim, reason: 'token-spent' };
      }
    }
    return { outcome: 'served', claim, bytes: body.bytes };
  }

  /** Has no deadline of ours: giving up on a write that then lands would waste the use. */
  async #spend(digest: string): Promise<boolean> {
    const { store } = this.#options;
    return (await store.updateNodeToken(digest, (token) => spend(token, Date.now()))) !== undefined;
  }
}

function waiting(claim: Claim | undefined, reason: WaitReason, detail?: string): Verdict {
  return { outcome: 'waiting', claim, reason, detail };
}

/** A token may be newer than our view, and an expiry may be lifted. Other ends are for good. */
function mayBeOutdated(found: Claim | Verdict): boolean {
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
