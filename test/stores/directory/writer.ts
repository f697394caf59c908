// A program that writes to a store until it is killed, and prints each write once it resolved.
import { randomBytes } from 'node:crypto';
import { writeSync } from 'node:fs';
import { pino } from 'pino';
import { digestOf } from '../../../src/base/digest.ts';
import { DirectoryStore } from '../../../src/stores/directory/store.ts';
import { rotate } from '../../../src/tokens/keyring.ts';
import { mintSecret } from '../../../src/tokens/token.ts';

const [poolsDir = '', stateDir = ''] = process.argv.slice(2);
const store = new DirectoryStore({ poolsDir, stateDir, log: pino({ level: 'silent' }) });

async function rotation() {
  const secret = mintSecret();
  await store.pools.update('worker', ({ keyring }) => ({
    keyring: rotate(keyring, secret, 3_600_000, Date.now()),
  }));
  return digestOf(secret);
}

async function revocation() {
  const digest = digestOf(mintSecret());
  const poolUid = store.index.pool('worker')!.uid;
  await store.nodeTokens.create({ digest, pool: 'worker', poolUid, issuedAt: 0, uses: 0 });
  await store.nodeTokens.update(digest, (token) => ({ ...token, ended: { as: 'revoked', at: 1 } }));
  return digest;
}

async function payload() {
  const bytes = randomBytes(600_000);
  await store.payloads.put(digestOf(bytes), bytes);
  return digestOf(bytes);
}

void store.open(new AbortController().signal).then(() => {
  Object.entries({ rotation, revocation, payload }).forEach(async ([kind, write]) => {
    for (;;) writeSync(1, `${kind} ${await write()}\n`);
  });
});
