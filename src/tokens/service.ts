import { digestOf } from '../base/digest.ts';
import { PilotlightError } from '../base/errors.ts';
import { unlessAborted } from '../base/wait.ts';
import { findPool } from '../pools/find-pool.ts';
import { sharedBindings, type TokenBinding } from '../pools/pool-index.ts';
import type { Pool } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { NodeToken } from '../pools/token-records.ts';
import { checkToken, type TokenCheck } from './binding.ts';
import { CheckedClock } from './clock.ts';
import { endGraceAt, revoke, rotate } from './keyring.ts';
import { MachineTokens } from './machine-tokens.ts';
import { revokeNodeToken } from './node-token.ts';
import { type MintedToken, mintToken, tokenId } from './token.ts';
import { type UpdateToken, UseCounter } from './use-counter.ts';

const REFRESH_TIMEOUT_MS = 3000;
const BASE64 = /^[A-Za-z0-9+/]+={0,2}$/;

export type TokenStore = Pick<
  Store,
  'index' | 'pools' | 'nodeTokens' | 'collections' | 'sync' | 'now'
>;
export type NodeTokenOptions = Pick<NodeToken, 'maxUses' | 'hostname' | 'config'> & {
  ttlMs?: number | undefined;
};

/** Checks, creates, rotates and revokes tokens for the resolver, the routes and the controller. */
export class TokenService {
  readonly clock: CheckedClock;
  readonly uses: UseCounter;
  readonly machines: MachineTokens;
  readonly #store: TokenStore;
  readonly #onRotation: () => void;

  readonly updateOwn: UpdateToken = (digest, change) =>
    this.#store.index.machines.token(digest)
      ? this.machines.update(digest, change)
      : this.#store.nodeTokens.update(digest, change);

  constructor(store: TokenStore, onRotation: () => void) {
    this.clock = new CheckedClock(() => store.now?.());
    this.uses = new UseCounter({ update: this.updateOwn });
    this.machines = new MachineTokens(store);
    this.#store = store;
    this.#onRotation = onRotation;
  }

  /** Checks the token that a node presents, plain or in base64, against this replica's index. */
  authenticate(credential: string): TokenCheck {
    const { index } = this.#store;
    const check = checkToken(index, digestOf(credential));
    if (check.state !== 'unknown' || !BASE64.test(credential)) return check;
    // Whoever encodes a token from a file or an `echo` encodes its newline too.
    return checkToken(index, digestOf(Buffer.from(credential, 'base64').toString().trim()));
  }

  /** Brings a pool's tokens up to date with other replicas' writes, and says whether it could. */
  refresh(poolName: string): Promise<boolean> {
    const read = this.#store.pools.update(poolName, () => undefined).then(() => true);
    return unlessAborted(read, AbortSignal.timeout(REFRESH_TIMEOUT_MS)).catch(() => false);
  }

  /** Returns the token to put in user data. Throws if a node could not boot with it. */
  current(pool: Pool): MintedToken {
    const { name, keyring, tokenProblem } = pool;
    const token = keyring.current?.secret;
    if (token === undefined && !tokenProblem) {
      throw new PilotlightError('Unavailable', `pool ${name} has no token yet`);
    }
    const digest = sharedBindings(pool).find(({ kind }) => kind === 'current')?.digest;
    if (token === undefined || !digest || checkToken(this.#store.index, digest).state !== 'live') {
      const why = tokenProblem ?? 'it has ended, or another pool has it too';
      throw new PilotlightError('Conflict', `the token of pool ${name} cannot be used: ${why}`);
    }
    return { id: tokenId(digest), token };
  }

  async find(poolName: string, id: string): Promise<TokenBinding> {
    const store = this.#store;
    const find = async (): Promise<TokenBinding | undefined> =>
      store.index.bindingsOf(await findPool(store, poolName)).find((b) => tokenId(b.digest) === id);
    const binding = (await find()) ?? (await store.sync().then(find));
    if (binding) return binding;
    // The message does not repeat the id, since someone may have given the token itself.
    throw new PilotlightError('NotFound', `pool ${poolName} has no token with that id`);
  }

  /** Replaces the current token, provided that `isDue` holds for the pool as it is stored. */
  async rotate(
    poolName: string,
    graceMs: number,
    isDue: (pool: Pool) => boolean = () => true,
  ): Promise<{ minted: MintedToken; rotated: boolean }> {
    const minted = mintToken();
    const pool = await this.#store.pools.update(poolName, (stored) => {
      // An earlier try of this write may have landed although its response was lost.
      if (stored.keyring.current?.secret === minted.token || !isDue(stored)) return undefined;
      const now = Date.now();
      // A token that the user-data Secret may still hold gets this grace period too.
      const endsOpenGrace = stored.isIgnitionPool && graceMs < Infinity;
      const keyring = endsOpenGrace ? endGraceAt(stored.keyring, now + graceMs) : stored.keyring;
      return { keyring: rotate(keyring, minted.token, graceMs, now) };
    });
    return { minted, rotated: this.#reportIfRotated(pool, minted) };
  }

  /** Ends a token for good. Idempotent. Revoking the current token returns its replacement's id. */
  async revoke({ kind, pool, digest }: TokenBinding): Promise<string | undefined> {
    if (kind === 'node') {
      await this.updateOwn(digest, (token) => revokeNodeToken(token, Date.now()));
      return undefined;
    }
    const replacement = mintToken();
    const updated = await this.#store.pools.update(pool.name, ({ keyring, isIgnitionPool }) => {
      // The user-data Secret may still hold a token that a timed rotation has replaced.
      const keepsOpenGrace = Boolean(isIgnitionPool);
      return {
        keyring: revoke(keyring, digest, replacement.token, Date.now(), { keepsOpenGrace }),
      };
    });
    return this.#reportIfRotated(updated, replacement) ? replacement.id : undefined;
  }

  async createNodeToken(pool: Pool, { ttlMs, ...fields }: NodeTokenOptions): Promise<MintedToken> {
    const minted = mintToken();
    const issuedAt = Date.now();
    await this.#store.nodeTokens.create({
      ...fields,
      digest: digestOf(minted.token),
      pool: pool.name,
      poolUid: pool.uid,
      issuedAt,
      expiresAt: ttlMs === undefined ? undefined : issuedAt + ttlMs,
      uses: 0,
    });
    return minted;
  }

  #reportIfRotated({ keyring }: Pool, { token }: MintedToken): boolean {
    const rotated = keyring.current?.secret === token;
    if (rotated) this.#onRotation();
    return rotated;
  }
}
