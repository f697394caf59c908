import { expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import type { Keyring } from '../../../src/pools/token-records.ts';
import { MAX_SECRET_BYTES, patchFor, sizeAfter } from '../../../src/stores/kubernetes/secret.ts';
import { readTokenSecret, recordEdits } from '../../../src/stores/kubernetes/token-secret.ts';
import { previousState, revoke, rotate } from '../../../src/tokens/keyring.ts';
import { mintSecret } from '../../../src/tokens/token.ts';
import { nodePoolSecret, secretPatch } from '../../support/token-secret.ts';

const NOW = Date.UTC(2030, 0);

/** A token Secret with `live` replaced tokens, and other data that leaves `freeBytes`. */
function secretWith(live: number, freeBytes: number) {
  const previous = Array.from({ length: live }, (_, index) => {
    return { digest: digestOf(`old-${index}`), issuedAt: NOW, expiresAt: NOW + 1000 };
  });
  const record = JSON.stringify({ format: 1, name: 'a', uid: 'a', previous });
  const secret = nodePoolSecret('a', '{}', { token: 'first', 'pilotlight.json': record });
  const filler = 'x'.repeat(MAX_SECRET_BYTES - sizeAfter(secret, {}) - freeBytes);
  Object.assign(secret.data, secretPatch({ filler }).data);

  const keyring = () => readTokenSecret(secret).pool.keyring;
  function store(changed: Keyring) {
    const parsed = readTokenSecret(secret);
    const edits = recordEdits(parsed, { ...parsed.pool, keyring: changed }, NOW);
    expect(sizeAfter(secret, edits.data)).toBeLessThanOrEqual(MAX_SECRET_BYTES);
    Object.assign(secret.data, patchFor(secret, edits).data);
    if (secret.data.old_token === null) delete secret.data.old_token;
  }
  return {
    live: () => keyring().previous.filter((token) => previousState(token, NOW) === 'live').length,
    rotate: (graceMs: number) => store(rotate(keyring(), mintSecret(), graceMs, NOW)),
    revoke: (token = keyring().current.secret) =>
      store(revoke(keyring(), digestOf(token), mintSecret(), NOW)),
  };
}

it('refuses a rotation before the Secret is full, unless the old token ends at once', () => {
  const secret = secretWith(100, 11_000);
  expect(() => {
    for (let count = 0; count < 100; count++) secret.rotate(1000);
  }).toThrow(/no room for another replaced token/);
  const live = secret.live();
  expect(live).toBeGreaterThan(100);
  for (let count = 0; count < 30; count++) secret.rotate(0);
  expect(secret.live()).toBe(live);
});

it('fits any number of revocations in a full Secret, and ends no other token', () => {
  const secret = secretWith(500, 0);
  secret.revoke('old-7');
  for (let count = 0; count < 50; count++) secret.revoke();
  expect(secret.live()).toBe(499);
});
