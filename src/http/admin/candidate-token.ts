import { digestOf } from '../../base/digest.ts';
import { findPool } from '../../pools/find-pool.ts';
import type { Render } from '../../pools/pool.ts';
import type { Store } from '../../pools/store.ts';
import { requireCandidate, tryCandidate } from '../../revisions/rules.ts';
import type { RevisionService } from '../../revisions/service.ts';
import type { TokenService } from '../../tokens/service.ts';
import type { MintedToken } from '../../tokens/token.ts';
import type { Call } from './route.ts';

interface CandidateTokenOptions {
  store: Pick<Store, 'index' | 'sync'>;
  tokens: TokenService;
  revisions: RevisionService;
}

/** Has `create` make a node token that suits the candidate, and makes that token a canary. */
export async function createCandidateToken(
  call: Call<unknown, unknown>,
  create: (render: Render) => Promise<MintedToken>,
  { store, tokens, revisions }: CandidateTokenOptions,
): Promise<MintedToken> {
  await store.sync();
  const pool = await findPool(store, call.pool);
  const minted = await create(requireCandidate(revisions.requireRecord(pool)).render);
  // No fetch can precede a new token, so every one counts.
  const canary = { kind: 'token', id: digestOf(minted.token), since: 0 } as const;
  try {
    const after = await revisions.update(pool, (stored) => tryCandidate(stored, [canary]));
    call.noteRevision(after.latest);
    return minted;
  } catch (error) {
    // Nobody has seen the token, so it does no harm if this fails too.
    await tokens
      .find(pool.name, minted.id)
      .then((binding) => tokens.revoke(binding))
      .catch(() => undefined);
    throw error;
  }
}
