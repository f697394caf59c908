import { PilotlightError } from '../../base/errors.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import type { CredentialStore, KeyPair } from '../../pools/store.ts';
import { isSoundPair } from '../../tls/key-pair.ts';
import { mintSecret } from '../../tokens/token.ts';
import { MANIFEST } from './manifest.ts';
import type { StateDirectory } from './state-directory.ts';

export const ADMIN_TOKEN = 'admin-token';
/** This file holds the key and then the certificate, so that one atomic write stores the CA. */
const CA_KEY = 'tls/ca.key';
/** This file is a copy of the certificate alone, for users to hand out. */
export const CA_CERT = 'tls/ca.crt';

/** Stores the server's own secrets: the admin token and the self-made CA. */
export class Credentials implements CredentialStore {
  readonly #state: StateDirectory;
  readonly #mutex = new KeyedMutex();
  readonly #onNewAuthority: () => void;
  #adminToken: string | undefined;
  #authority: KeyPair | undefined;

  constructor(state: StateDirectory, onNewAuthority: () => void) {
    this.#state = state;
    this.#onNewAuthority = onNewAuthority;
    state.addRestorer(() => this.#restore());
  }

  adminToken(): Promise<string> {
    return this.#mutex.runExclusive(ADMIN_TOKEN, async () => {
      const stored = (await this.#readText(ADMIN_TOKEN))?.trim();
      if (stored) return (this.#adminToken = stored);
      if (stored === '') {
        // Minting now could overwrite what an editor is about to save.
        const message = `${ADMIN_TOKEN} in the state directory is empty; fill or delete it`;
        throw new PilotlightError('Unavailable', message);
      }
      const token = (await this.#lostAdminToken()) ?? mintSecret();
      await this.#state.write(ADMIN_TOKEN, `${token}\n`);
      return (this.#adminToken = token);
    });
  }

  authority(create: () => Promise<KeyPair>): Promise<KeyPair> {
    return this.#mutex.runExclusive(CA_KEY, async () => {
      const [stored, copy] = await Promise.all([this.#readText(CA_KEY), this.#readText(CA_CERT)]);
      let pair: KeyPair | undefined;
      if (stored === undefined && copy === undefined) {
        pair = await create();
        await this.#state.write(CA_KEY, formatPair(pair));
        this.#onNewAuthority();
      } else {
        pair = parsePair(stored ?? '');
      }
      if (!pair) {
        throw this.#state.badSetting(
          `${CA_KEY} is ${stored === undefined ? 'gone' : 'damaged'}; restore it, or delete tls/ ` +
            'to make a new CA, which existing user data will not trust',
        );
      }
      if (copy !== pair.cert) await this.#state.write(CA_CERT, pair.cert);
      return (this.#authority = pair);
    });
  }

  async #restore(): Promise<number> {
    const pair = this.#authority;
    let written = 0;
    if (pair) {
      written += await this.#state.restoreFile(CA_KEY, () => formatPair(pair));
      written += await this.#state.restoreFile(CA_CERT, () => pair.cert);
    }
    const token = await this.#lostAdminToken();
    if (token) written += await this.#state.restoreFile(ADMIN_TOKEN, () => `${token}\n`);
    return written;
  }

  /** Deleting the admin token alone asks for a new one. If the manifest went too, it is a loss. */
  async #lostAdminToken(): Promise<string | undefined> {
    return (await this.#state.has(MANIFEST)) ? undefined : this.#adminToken;
  }

  async #readText(file: string): Promise<string | undefined> {
    return (await this.#state.read(file))?.toString();
  }
}

function formatPair({ key, cert }: KeyPair): string {
  return `${key}\n${cert}`;
}

function parsePair(pem: string): KeyPair | undefined {
  const end = pem.indexOf('\n-----BEGIN CERTIFICATE-----');
  const pair = { cert: pem.slice(end + 1), key: pem.slice(0, end) };
  return isSoundPair(pair) ? pair : undefined;
}
