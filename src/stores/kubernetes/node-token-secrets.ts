import type { Logger } from 'pino';
import { PilotlightError } from '../../base/errors.ts';
import type { PoolIndex } from '../../pools/pool-index.ts';
import type { NodeTokenStore } from '../../pools/store.ts';
import type { NodeToken } from '../../pools/token-records.ts';
import { tokenId } from '../../tokens/token.ts';
import { decodeRecord, encodeRecord, nodeTokenSchema } from '../records.ts';
import { nodeTokenData, nodeTokenOf } from './node-token-data.ts';
import type { SecretCache } from './secret-cache.ts';
import { MAX_SECRET_BYTES, ownSecret, RECORD_KEY, type Secret, textAt } from './secret.ts';

const NAME_PREFIX = 'pilotlight-node-token-';
/** A server that knows no IgnitionPool would delete its tokens as orphans, if it saw them. */
const IGNITION_POOL_PREFIX = 'pilotlight-ignition-pool-token-';
const NAME = new RegExp(`^(?:${NAME_PREFIX}|${IGNITION_POOL_PREFIX})([0-9a-f]{64})$`);
/** Room for what spending or revoking a token adds to its record. */
const SPARE_BYTES = 1024;

export function isNodeTokenName(name: string): boolean {
  return NAME.test(name);
}

/** Node tokens, one Secret each, so that spending a token conflicts only with its other uses. */
export class NodeTokenSecrets implements NodeTokenStore {
  /** What is wrong with each unreadable record, by digest. */
  readonly damage = new Map<string, string>();
  readonly #cache: SecretCache;
  readonly #index: PoolIndex;
  readonly #log: Logger;
  readonly #isIgnitionPool: (name: string) => boolean;

  constructor(
    cache: SecretCache,
    index: PoolIndex,
    log: Logger,
    isIgnitionPool: (name: string) => boolean,
  ) {
    this.#isIgnitionPool = isIgnitionPool;
    this.#cache = cache;
    this.#index = index;
    this.#log = log;
  }

  /** Updates the index for a changed Secret, and ignores Secrets that hold no node token. */
  observe(name: string, secret: Secret | undefined): void {
    const digest = NAME.exec(name)?.[1];
    if (!digest) return;
    const decoded =
      secret && decodeRecord('node-token', nodeTokenSchema, textAt(secret, RECORD_KEY) ?? '');
    this.damage.delete(digest);
    if (secret && decoded?.kind === 'ok' && decoded.value.digest === digest) {
      this.#index.putNodeToken(nodeTokenOf(decoded.value, secret));
      return;
    }
    this.#index.removeNodeToken(digest);
    if (!decoded) return;
    const cause = `Secret ${name} ${decoded.kind === 'ok' ? 'holds another token' : decoded.problem}`;
    this.damage.set(digest, cause);
    this.#log.error({ cause }, 'node token cannot be read');
  }

  async create(token: NodeToken): Promise<void> {
    const name =
      (this.#isIgnitionPool(token.pool) ? IGNITION_POOL_PREFIX : NAME_PREFIX) + token.digest;
    const record = encodeRecord('node-token', nodeTokenSchema, token);
    if (Buffer.byteLength(record) + SPARE_BYTES > MAX_SECRET_BYTES) {
      throw new PilotlightError('BadRequest', 'config: does not fit in the 1 MiB of a Secret');
    }
    if (await this.#cache.create(ownSecret('node-token', name, { data: { [RECORD_KEY]: record } })))
      return;
    // A request that was sent again may conflict with the Secret that its first try created.
    const present = await this.#cache.read(name);
    if (present && textAt(present, RECORD_KEY) === record.trim()) return;
    throw new PilotlightError('Conflict', `token ${tokenId(token.digest)} exists already`);
  }

  update(
    digest: string,
    change: (token: NodeToken) => NodeToken | undefined,
  ): Promise<NodeToken | undefined> {
    return this.#cache.transact(this.#nameOf(digest), async (secret) => {
      const token = secret && this.#readableToken(digest);
      const changed = token && change(token);
      if (secret && changed) await this.#cache.edit(secret, { data: nodeTokenData(changed) });
      return changed;
    });
  }

  delete(digest: string): Promise<void> {
    return this.#cache.transact(this.#nameOf(digest), async (secret) => {
      if (secret && this.#readableToken(digest)) await this.#cache.delete(secret);
    });
  }

  #nameOf(digest: string): string {
    const name = IGNITION_POOL_PREFIX + digest;
    return this.#cache.get(name) ? name : NAME_PREFIX + digest;
  }

  #readableToken(digest: string): NodeToken | undefined {
    const damage = this.damage.get(digest);
    if (damage) throw new PilotlightError('Unavailable', damage);
    return this.#index.nodeToken(digest);
  }
}
