import * as z from 'zod';
import { inBatches } from '../base/batches.ts';
import { digestOf } from '../base/digest.ts';
import { type Collection, type CollectionKind, refuseIfDamaged } from '../pools/collection.ts';
import type { MachineIndex } from '../pools/machine-index.ts';
import type { MachineTokens } from '../tokens/machine-tokens.ts';
import { nodeTokenState, revokeNodeToken } from '../tokens/node-token.ts';

const windowSchema = z.strictObject({
  /** The token is kept so that every replica can repeat an answer that was lost, with no write. */
  token: z.string(),
  openedAt: z.number(),
  expiresAt: z.number(),
  taken: z.strictObject({ address: z.string(), at: z.number() }).optional(),
});
export type InstallWindow = z.output<typeof windowSchema>;

/** Each record's key is the machine's name. */
export const INSTALL_WINDOWS: CollectionKind<InstallWindow> = {
  name: 'install-window',
  format: 1,
  schema: windowSchema,
};

/**
 * The times in which machines may take their user data with no credential. A window is open exactly
 * while its token is live, so expiry, revocation and check-in all end it.
 */
export class InstallWindows {
  readonly #collection: Collection<InstallWindow>;
  readonly #index: MachineIndex;
  readonly #tokens: MachineTokens;

  constructor(collection: Collection<InstallWindow>, index: MachineIndex, tokens: MachineTokens) {
    this.#collection = collection;
    this.#index = index;
    this.#tokens = tokens;
  }

  /** Returns the machine's window if it is open. */
  get(name: string): InstallWindow | undefined {
    const window = this.#collection.records.get(name);
    return window && this.#isOpen(window) ? window : undefined;
  }

  /** Whether the machine's window is open if the time is `now`. */
  isOpenAt(name: string, now: number): boolean {
    const window = this.#collection.records.get(name);
    return window !== undefined && this.#isOpen(window, now);
  }

  /** Like `Store.sync`, and also rejects while a record, which may be any window, is unreadable. */
  async sync(): Promise<void> {
    await this.#tokens.sync();
    refuseIfDamaged(this.#collection);
  }

  /** Opens a window that nobody has taken, in place of any earlier one. */
  async open(name: string, ttlMs: number): Promise<InstallWindow> {
    const openedAt = Date.now();
    const expiresAt = openedAt + ttlMs;
    const { token } = await this.#tokens.create(name, { expiresAt, fromWindow: true });
    const window = { token, openedAt, expiresAt };
    let replaced: InstallWindow | undefined;
    await this.#collection.update(name, (stored) => {
      if (stored?.token === token) return undefined;
      replaced = stored;
      return window;
    });
    // A token that was taken runs to its own end, since a machine may be about to boot with it.
    if (replaced && !replaced.taken) {
      await this.#tokens.update(digestOf(replaced.token), (old) => revokeNodeToken(old, openedAt));
    }
    return window;
  }

  /**
   * Gives an open window to `address` unless it has an owner, and resolves to the window as stored.
   * The write is conditional, so all replicas agree on the owner.
   */
  async take(name: string, address: string): Promise<InstallWindow | undefined> {
    const known = this.get(name);
    if (!known || known.taken) return known;
    const at = Date.now();
    const stored = await this.#collection.update(name, (window) =>
      window && !window.taken ? { ...window, taken: { address, at } } : undefined,
    );
    return stored && this.#isOpen(stored) ? stored : undefined;
  }

  /** Deletes the records of the windows that have ended by `now`. */
  async sweep(now: number): Promise<void> {
    // A token that the index lacks may only be unreadable for now, so its window runs to its end.
    const hasEnded = ({ token, expiresAt }: InstallWindow): boolean =>
      now >= expiresAt || this.#index.token(digestOf(token))?.ended !== undefined;
    const ended = [...this.#collection.records].filter(([, window]) => hasEnded(window));
    await inBatches(ended, ([name, { token }]) =>
      this.#collection.update(name, (stored) => (stored?.token === token ? null : undefined)),
    );
  }

  #isOpen({ token }: InstallWindow, now = Date.now()): boolean {
    const record = this.#index.token(digestOf(token));
    return record !== undefined && nodeTokenState(record, now) === 'live';
  }
}
