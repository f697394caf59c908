import * as z from 'zod';
import { inBatches } from '../base/batches.ts';
import { digestOf } from '../base/digest.ts';
import {
  type Collection,
  type CollectionKind,
  type RecordChange,
  refuseIfDamaged,
} from '../pools/collection.ts';
import type { Store } from '../pools/store.ts';
import { type MachineToken, useClaimsSchema } from '../pools/token-records.ts';
import { revokeNodeToken } from './node-token.ts';
import { KEEP_ENDED_MS, type MintedToken, mintToken } from './token.ts';

/** Each record's key is the token's digest. */
export const MACHINE_TOKENS: CollectionKind<MachineToken> = {
  name: 'machine-token',
  format: 1,
  schema: z.strictObject({
    digest: z.string(),
    machine: z.string(),
    issuedAt: z.number(),
    expiresAt: z.number().optional(),
    maxUses: z.number().optional(),
    uses: z.number(),
    ended: z.strictObject({ as: z.enum(['revoked', 'spent']), at: z.number() }).optional(),
    claims: useClaimsSchema.optional(),
    fromWindow: z.boolean().optional(),
  }),
};

type MachineTokenStore = Pick<Store, 'index' | 'collections' | 'sync'>;
export type MachineTokenOptions = Pick<MachineToken, 'expiresAt' | 'maxUses' | 'fromWindow'>;

/** Stores the tokens of machines, and mirrors them into the index. */
export class MachineTokens {
  readonly #store: MachineTokenStore;

  constructor(store: MachineTokenStore) {
    this.#store = store;
  }

  /** Puts the stored tokens into the index, and keeps them current until `signal` aborts. */
  async follow(signal: AbortSignal): Promise<void> {
    const collection = await this.#open();
    const mirror = (digest: string): void =>
      this.#store.index.machines.setToken(digest, collection.records.get(digest));
    collection.subscribe(mirror, signal);
    for (const digest of collection.records.keys()) mirror(digest);
  }

  /** Like `Store.sync`, and also rejects while a record, which may hold any token, is unreadable. */
  async sync(): Promise<void> {
    await this.#store.sync();
    refuseIfDamaged(await this.#open());
  }

  async create(machine: string, options: MachineTokenOptions): Promise<MintedToken> {
    const minted = mintToken();
    const digest = digestOf(minted.token);
    const token = { ...options, digest, machine, issuedAt: Date.now(), uses: 0 };
    await this.#write(digest, (stored) => (stored ? undefined : token));
    return minted;
  }

  /** Resolves to the token that was written: undefined if `change` declined or the token is gone. */
  async update(
    digest: string,
    change: (token: MachineToken) => MachineToken | undefined,
  ): Promise<MachineToken | undefined> {
    let changed: MachineToken | undefined;
    await this.#write(digest, (token) => (changed = token && change(token)));
    return changed;
  }

  /** Ends every token of a machine, including those that another replica has just made. */
  async revokeAll(machine: string): Promise<void> {
    await this.#store.sync();
    await inBatches(this.#store.index.machines.tokens(machine), ({ digest }) =>
      this.update(digest, (token) => revokeNodeToken(token, Date.now())),
    );
  }

  async deleteAll(machine: string): Promise<void> {
    await this.#delete(this.#store.index.machines.tokens(machine));
  }

  /** Deletes the tokens that ended long before `now`. */
  async sweep(now: number): Promise<void> {
    const isDue = ({ ended, expiresAt }: MachineToken): boolean =>
      now >= (ended?.at ?? expiresAt ?? Infinity) + KEEP_ENDED_MS;
    await this.#delete(this.#store.index.machines.tokens().filter(isDue));
  }

  #delete(tokens: MachineToken[]): Promise<void> {
    return inBatches(tokens, ({ digest }) => this.#write(digest, () => null));
  }

  async #write(digest: string, change: RecordChange<MachineToken>): Promise<void> {
    await (await this.#open()).update(digest, change);
  }

  #open(): Promise<Collection<MachineToken>> {
    return this.#store.collections.open(MACHINE_TOKENS);
  }
}
