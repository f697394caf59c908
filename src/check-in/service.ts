import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { BeginFetch, Client, Fetch } from '../delivery/fetch.ts';
import type { Extra } from '../delivery/slots.ts';
import { isIgnition } from '../nodes/events.ts';
import { describeFetch, isCurrent } from '../nodes/fetches.ts';
import type { NodeHistory } from '../nodes/history.ts';
import { checkInOf } from '../pools/check-in.ts';
import type { TokenBinding } from '../pools/pool-index.ts';
import type { Store } from '../pools/store.ts';
import { endAtCheckIn } from '../tokens/node-token.ts';
import type { TokenService } from '../tokens/service.ts';
import { signClaim, verifyClaim } from './credential.ts';
import { createKey, type KeyCollection, storedKey } from './key.ts';
import { checkInConfig } from './unit.ts';

const HOST_HEADER = /^([\w.-]{1,253}|\[[\da-f:.]{2,45}\])(:\d{1,5})?$/i;

/** How a node reaches this server. */
export interface CheckInEndpoint {
  /** Without `--public-url`, a node checks in at the host that it fetched from. */
  publicUrl: URL | undefined;
  protocol: string;
  ca: () => string | undefined;
}

export interface CheckInOptions {
  store: Pick<Store, 'index' | 'nodeTokens'>;
  tokens: TokenService;
  history: NodeHistory;
  keys: KeyCollection;
  endpoint: CheckInEndpoint;
  log: Logger;
  /** Is called for the first check-in of a fetch, with the time since that fetch. */
  onBooted: (seconds: number) => void;
}

/** Gives each fetch its check-in credential, and takes the check-ins. */
export class CheckInService {
  readonly #options: CheckInOptions;
  #config: { ca: string | undefined; extra: Omit<Extra, 'values'> } | undefined;

  constructor(options: CheckInOptions) {
    this.#options = options;
  }

  /** Stores the key as soon as a pool needs one, so that no request has to. Ends with `signal`. */
  async run(signal: AbortSignal): Promise<void> {
    const { store, keys, log } = this.#options;
    const queue = new WorkQueue(signal);
    const onChange = (): void => {
      if (!storedKey(keys)) queue.add('key');
    };
    store.index.subscribe(onChange, signal);
    keys.subscribe(onChange, signal);
    onChange();
    const onFirstFailure = (_key: string, error: unknown): void =>
      log.error({ cause: messageOf(error) }, 'check-in key not stored; retrying');
    await queue.reconcile({ concurrency: 1, maxDelayMs: 5000, onFirstFailure }, () =>
      this.ensureKey(),
    );
  }

  async ensureKey(): Promise<void> {
    const { store, keys } = this.#options;
    if (!storedKey(keys) && store.index.pools().some(checkInOf)) await createKey(keys);
  }

  /** Begins a fetch from a pool that asks its nodes to check in. It does no I/O. */
  readonly begin: BeginFetch = (binding, served, client) => {
    const key = storedKey(this.#options.keys);
    if (!key) return { problem: 'the key for check-in credentials is not stored yet' };
    const { history } = this.#options;
    const fetch = history.asNewest({ ...describeFetch(binding, served, client), id: randomUUID() });
    // Whoever looks at a payload with another client is not expected to boot from it.
    if (isIgnition(client.userAgent)) {
      fetch.dueAt = fetch.fetchedAt + (checkInOf(binding.pool)?.withinMs ?? 0);
    }
    const ends = endsAtCheckIn(binding) ? binding.digest : undefined;
    const values = { url: this.#urlFor(client), credential: signClaim({ fetch, ends }, key) };
    return { fetch, extra: { ...this.#currentConfig(), values } };
  };

  /**
   * Takes a check-in, and says whether its credential is valid. Repeating one changes nothing.
   * Rejects if the token that ends with it cannot be written, so that the node tries again.
   */
  async checkIn(credential: string, address: string): Promise<boolean> {
    const { keys, history, log, onBooted } = this.#options;
    const key = storedKey(keys);
    const claim = key === undefined ? undefined : verifyClaim(credential, key);
    const now = Date.now();
    if (!claim || !isCurrent(claim.fetch, now)) return false;

    const { fetch, ends } = claim;
    // The token ends first, so that whoever sees the node as booted can rely on that.
    if (ends) await this.#endToken(ends, fetch);
    const bootedAt = Math.max(now, fetch.fetchedAt);
    if (history.noteCheckIn({ ...fetch, bootedAt })) {
      const { pool, tokenId, machine, hostname, digest, revision } = fetch;
      const seconds = (bootedAt - fetch.fetchedAt) / 1000;
      const fields = { address, pool, tokenId, machine, hostname, digest, revision, seconds };
      log.info(fields, 'check-in');
      onBooted(seconds);
    }
    return true;
  }

  async #endToken(digest: string, { machine }: Fetch): Promise<void> {
    const { store, tokens } = this.#options;
    const known = store.index.nodeToken(digest) ?? store.index.machines.token(digest);
    if (known && !endAtCheckIn(known, Date.now())) return;
    // A token that this replica has not seen yet is read from the store.
    if (machine) await tokens.machines.update(digest, (token) => endAtCheckIn(token, Date.now()));
    else await store.nodeTokens.update(digest, (token) => endAtCheckIn(token, Date.now()));
  }

  #urlFor({ host = '' }: Client): string {
    const { publicUrl, protocol } = this.#options.endpoint;
    if (publicUrl) return `${publicUrl.origin}${publicUrl.pathname.replace(/\/+$/, '')}/check-in`;
    return `${protocol}//${HOST_HEADER.test(host) ? host : 'localhost'}/check-in`;
  }

  #currentConfig(): Omit<Extra, 'values'> {
    const ca = this.#options.endpoint.ca();
    if (!this.#config || this.#config.ca !== ca) this.#config = { ca, extra: checkInConfig(ca) };
    return this.#config.extra;
  }
}

function endsAtCheckIn(binding: TokenBinding): boolean {
  if (binding.kind !== 'node') return false;
  return (
    binding.token.maxUses !== undefined || Boolean(binding.machine && binding.token.fromWindow)
  );
}
