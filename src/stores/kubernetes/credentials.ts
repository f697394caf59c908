import { PilotlightError } from '../../base/errors.ts';
import type { CredentialStore, KeyPair } from '../../pools/store.ts';
import { isSoundPair } from '../../tls/key-pair.ts';
import { mintSecret } from '../../tokens/token.ts';
import type { SecretCache } from './secret-cache.ts';
import { bytesAt, type Edits, ownSecret, type Secret, textAt } from './secret.ts';

export const ADMIN_TOKEN = 'pilotlight-admin-token';
const PEER_TOKEN = 'pilotlight-peer-token';
export const CA = 'pilotlight-ca';

/** Credential Secrets are found by name, so one that is created by hand needs no label. */
export function isCredentialName(name: string): boolean {
  return [ADMIN_TOKEN, PEER_TOKEN, CA].includes(name);
}

/** The server's own credentials. The first replica to need one creates it, and none changes it. */
export class CredentialSecrets implements CredentialStore {
  readonly #cache: SecretCache;

  constructor(cache: SecretCache) {
    this.#cache = cache;
  }

  adminToken(): Promise<string> {
    return this.#token(ADMIN_TOKEN);
  }

  peerToken(): Promise<string> {
    return this.#token(PEER_TOKEN);
  }

  async authority(create: () => Promise<KeyPair>): Promise<KeyPair> {
    const secret = await this.#getOrCreate(CA, async () => {
      const { cert, key } = await create();
      return { 'tls.crt': cert, 'tls.key': key, 'ca.crt': cert };
    });
    const pem = (key: string): string => bytesAt(secret, key)?.toString() ?? '';
    const pair = { cert: pem('tls.crt'), key: pem('tls.key') };
    if (isSoundPair(pair)) return pair;
    throw new PilotlightError(
      'BadSetting',
      `Secret ${CA} has no matching tls.crt and tls.key; restore it, or delete it ` +
        'to make a new CA, which existing user data will not trust',
    );
  }

  async #token(name: string): Promise<string> {
    const secret = await this.#getOrCreate(name, () => Promise.resolve({ token: mintSecret() }));
    const token = textAt(secret, 'token');
    if (token) return token;
    throw new PilotlightError('Unavailable', `Secret ${name} has no \`token\`; fill or delete it`);
  }

  async #getOrCreate(name: string, make: () => Promise<Edits['data']>): Promise<Secret> {
    const cache = this.#cache;
    const secret =
      cache.get(name) ??
      (await cache.transact(name, async (present) => {
        if (present) return present;
        const created = await cache.create(ownSecret('credential', name, { data: await make() }));
        return created ?? cache.read(name);
      }));
    if (!secret) throw new PilotlightError('Unavailable', `Secret ${name} is being deleted`);
    return secret;
  }
}
