import { digestOf } from '../base/digest.ts';
import { PilotlightError } from '../base/errors.ts';
import { unlessAborted } from '../base/wait.ts';
import { sharedBindings, type TokenBinding } from '../pools/pool-index.ts';
import type { Pool } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { NodeToken } from '../pools/token-records.ts';
import { bindingState } from './binding.ts';
import { revoke, rotate } from './keyring.ts';
import { mintSecret, tokenId } from './token.ts';

const REREAD_TIMEOUT_MS = 3000;

export interface Minted {
  id: string;
  token: string;
}

export interface NodeTokenOptions {
  ttlMs?: number | undefined;
  maxUses?: number | undefined;
  hostname?: string | undefined;
  config?: string | undefined;
}

/** The pool, even if it is newer than this replica's view. */
export async function freshPool(store: Store, name: string): Promise<Pool> {
  if (!store.index.pool(name)) await store.sync();
  const pool = store.index.pool(name);
  if (!pool) throw new PilotlightError('NotFound', `there is no pool ${JSON.stringify(name)}`);
  return pool;
}

/** Brings a pool's tokens up to date with other replicas' writes, and says whether it could. */
export async function reread(store: Store, name: string): Promise<boolean> {
  const read = store.pools.update(name, () => undefined);
  return unlessAborted(read, AbortSignal.timeout(REREAD_TIMEOUT_MS)).then(
    () => true,
    () => false,
  );
}

/** Every token that a pool has or lately had: the current one, replaced ones, node tokens. */
export function bindingsOf({ index }: Store, pool: Pool): TokenBinding[] {
  const nodeBindings = index
    .nodeTokens(pool.name)
    .filter((token) => token.poolUid === pool.uid)
    .sort((a, b) => b.issuedAt - a.issuedAt)
    .map((token): TokenBinding => ({ kind: 'node', pool, digest: token.digest, token }));
  return [...sharedBindings(pool), ...nodeBindings];
}

/** The token to put in user data. Throws if a node could not boot with it. */
export function currentToken(store: Store, pool: Pool): Minted {
  const binding = sharedBindings(pool).find(({ kind }) => kind === 'current');
  const token = pool.keyring.current?.secret;
  if (token === undefined && !pool.tokenProblem) {
    throw new PilotlightError('Unavailable', `pool ${pool.name} has no token yet`);
  }
  const live = store.index
    .bindings(binding?.digest ?? '')
    .filter((one) => bindingState(one, Date.now()) === 'live');
  if (!binding || token === undefined || live.length !== 1) {
    const why = pool.tokenProblem ?? 'it has ended, or another pool has it too';
    throw new PilotlightError('Conflict', `the token of pool ${pool.name} cannot be used: ${why}`);
  }
  return { id: tokenId(binding.digest), token };
}

export async function rotateToken(store: Store, name: string, graceMs: number): Promise<Minted> {
  const token = mintSecret();
  await store.pools.update(name, ({ keyring }) =>
    // A write whose answer was lost may have landed.
    keyring.current?.secret === token
      ? undefined
      : { keyring: rotate(keyring, token, graceMs, Date.now()) },
  );
  return { id: tokenId(digestOf(token)), token };
}

export async function createNodeToken(
  store: Store,
  pool: Pool,
  { ttlMs, ...wish }: NodeTokenOptions,
): Promise<Minted> {
  const token = mintSecret();
  const issuedAt = Date.now();
  const record: NodeToken = {
    ...wish,
    digest: digestOf(token),
    pool: pool.name,
    poolUid: pool.uid,
    issuedAt,
    expiresAt: ttlMs === undefined ? undefined : issuedAt + ttlMs,
    uses: 0,
  };
  await store.nodeTokens.create(record);
  return { id: tokenId(record.digest), token };
}

export async function findToken(store: Store, name: string, id: string): Promise<TokenBinding> {
  const find = async (): Promise<TokenBinding | undefined> =>
    bindingsOf(store, await freshPool(store, name)).find(({ digest }) => tokenId(digest) === id);
  const binding = (await find()) ?? (await store.sync().then(find));
  // The id is not repeated, since someone may have given the token itself.
  if (!binding) throw new PilotlightError('NotFound', `pool ${name} has no token with that id`);
  return binding;
}

/**
 * Ends a token for good. Safe to repeat. A current token is replaced in the same write, and the id
 * of its replacement is given.
 */
export async function revokeToken(
  store: Store,
  binding: TokenBinding,
): Promise<string | undefined> {
  if (binding.kind === 'node') {
    await store.nodeTokens.update(binding.digest, (token) =>
      token.ended ? undefined : { ...token, ended: { as: 'revoked', at: Date.now() } },
    );
    return undefined;
  }
  const replacement = mintSecret();
  const pool = await store.pools.update(binding.pool.name, ({ keyring }) => ({
    keyring: revoke(keyring, binding.digest, replacement, Date.now()),
  }));
  return pool.keyring.current?.secret === replacement ? tokenId(digestOf(replacement)) : undefined;
}
