import { type Claim, claimState, sharedClaims } from './catalog.ts';
import { PilotlightError } from './errors.ts';
import { revoke, rotate } from './keyring.ts';
import type { NodeToken } from './node-token.ts';
import type { Pool } from './pool.ts';
import type { Store } from './store.ts';
import { digestOf, mintSecret, tokenId } from './token.ts';
import { unlessAborted } from './wait.ts';

const REREAD_TIMEOUT_MS = 3000;

export interface Minted {
  id: string;
  token: string;
}

export interface NodeTokenWish {
  ttlMs?: number | undefined;
  maxUses?: number | undefined;
  hostname?: string | undefined;
  config?: string | undefined;
}

/** The pool, even if it is newer than this replica's view. */
export async function freshPool(store: Store, name: string): Promise<Pool> {
  if (!store.catalog.pool(name)) await store.confirm();
  const pool = store.catalog.pool(name);
  if (!pool) throw new PilotlightError('NotFound', `there is no pool ${JSON.stringify(name)}`);
  return pool;
}

/** Brings a pool's tokens up to date with other replicas' writes, and says whether it could. */
export async function reread(store: Store, name: string): Promise<boolean> {
  const read = store.updatePool(name, () => undefined);
  return unlessAborted(read, AbortSignal.timeout(REREAD_TIMEOUT_MS)).then(
    () => true,
    () => false,
  );
}

/** Every token that a pool has or lately had: the current one, replaced ones, node tokens. */
export function claimsOf({ catalog }: Store, pool: Pool): Claim[] {
  const nodeClaims = catalog
    .nodeTokens(pool.name)
    .filter((token) => token.poolUid === pool.uid)
    .sort((a, b) => b.issuedAt - a.issuedAt)
    .map((token): Claim => ({ kind: 'node', pool, digest: token.digest, token }));
  return [...sharedClaims(pool), ...nodeClaims];
}

/** The token to put in user data. Throws if a node could not boot with it. */
export function currentToken(store: Store, pool: Pool): Minted {
  const claim = sharedClaims(pool).find(({ kind }) => kind === 'current');
  const token = pool.keyring.current?.secret;
  if (token === undefined && !pool.tokenProblem) {
    throw new PilotlightError('Unavailable', `pool ${pool.name} has no token yet`);
  }
  const live = store.catalog
    .claims(claim?.digest ?? '')
    .filter((one) => claimState(one, Date.now()) === 'live');
  if (!claim || token === undefined || live.length !== 1) {
    const why = pool.tokenProblem ?? 'it has ended, or another pool has it too';
    throw new PilotlightError('Conflict', `the token of pool ${pool.name} cannot be used: ${why}`);
  }
  return { id: tokenId(claim.digest), token };
}

export async function rotateToken(store: Store, name: string, graceMs: number): Promise<Minted> {
  const token = mintSecret();
  await store.updatePool(name, ({ keyring }) =>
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
  { ttlMs, ...wish }: NodeTokenWish,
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
  await store.createNodeToken(record);
  return { id: tokenId(record.digest), token };
}

export async function findToken(store: Store, name: string, id: string): Promise<Claim> {
  const find = async (): Promise<Claim | undefined> =>
    claimsOf(store, await freshPool(store, name)).find(({ digest }) => tokenId(digest) === id);
  const claim = (await find()) ?? (await store.confirm().then(find));
  // The id is not repeated, since someone may have given the token itself.
  if (!claim) throw new PilotlightError('NotFound', `pool ${name} has no token with that id`);
  return claim;
}

/**
 * Ends a token for good. Safe to repeat. A current token is replaced in the same write, and the id
 * of its replacement is given.
 */
export async function revokeToken(store: Store, claim: Claim): Promise<string | undefined> {
  if (claim.kind === 'node') {
    await store.updateNodeToken(claim.digest, (token) =>
      token.ended ? undefined : { ...token, ended: { as: 'revoked', at: Date.now() } },
    );
    return undefined;
  }
  const replacement = mintSecret();
  const pool = await store.updatePool(claim.pool.name, ({ keyring }) => ({
    keyring: revoke(keyring, claim.digest, replacement, Date.now()),
  }));
  return pool.keyring.current?.secret === replacement ? tokenId(digestOf(replacement)) : undefined;
}
