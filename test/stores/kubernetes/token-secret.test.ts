import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { MAX_CONFIG_BYTES } from '../../../src/ignition/limits.ts';
import { PoolIndex, sharedBindings } from '../../../src/pools/pool-index.ts';
import type { Keyring } from '../../../src/pools/token-records.ts';
import { RenderPlanner } from '../../../src/render/planner.ts';
import { poolState } from '../../../src/render/pool-state.ts';
import { mergeRenderer } from '../../../src/renderers/merge.ts';
import { urlRenderer } from '../../../src/renderers/url.ts';
import type { Secret } from '../../../src/stores/kubernetes/secret.ts';
import { readTokenSecret, recordEdits } from '../../../src/stores/kubernetes/token-secret.ts';
import { bindingState } from '../../../src/tokens/binding.ts';
import { DEFAULT_GRACE_MS, prune, revoke, rotate } from '../../../src/tokens/keyring.ts';
import { engine } from '../../support/engine.ts';
import {
  type Data,
  dataOf,
  type Marks,
  nodePoolSecret,
  packed,
  secretPatch,
  tokenSecret,
} from '../../support/token-secret.ts';
import { configsOf } from '../contract.ts';

const NOW = Date.UTC(2030, 0, 1);

const stored = ({ metadata, data }: ReturnType<typeof tokenSecret>, uid = 'uid-1'): Secret => ({
  metadata: { ...metadata, uid, resourceVersion: '1' },
  data,
});
const secretWith = (data: Data, marks?: Marks) => stored(tokenSecret('worker', data, marks));
const poolOf = (secret: Secret) => readTokenSecret(secret).pool;

function edited(secret: Secret, data: Data, annotations = {}): Secret {
  const all = Object.entries({ ...secret.data, ...secretPatch(data).data });
  return {
    metadata: {
      ...secret.metadata,
      annotations: { ...secret.metadata.annotations, ...annotations },
    },
    data: Object.fromEntries(all.filter(([, value]) => value !== null)),
  };
}

function written(secret: Secret, change: (keyring: Keyring) => Keyring = (same) => same) {
  const parsed = readTokenSecret(secret);
  const { pool } = parsed;
  const edits = recordEdits(parsed, { ...pool, keyring: change(pool.keyring) }, NOW);
  return edited(secret, edits.data, edits.annotations);
}

describe('the config of a token Secret', () => {
  it.each([
    ['base64 of gzip', 'H4sIAAAAAAAC/8pIzcnJBwQAAP//hqYQNgUAAAA='],
    ['wrapped base64 of gzip', `${packed('hello').replace(/.{8}/g, '$&\n')}\n`],
    ['bare gzip', gzipSync('hello')],
    ['plain text', 'hello'],
  ])('may be %s', (_, config) => {
    expect(configsOf(poolOf(secretWith({ config })))).toEqual(['hello']);
  });

  it.each([
    ['is cut short', () => packed('hello').slice(0, 16), /damaged/],
    ['unpacks beyond the limit', () => packed(Buffer.alloc(MAX_CONFIG_BYTES + 1)), /32 MiB/],
    ['is empty', () => '', /no `config`/],
  ])('is invalid if it %s', (what, config, message) => {
    expect(poolOf(secretWith({ config: config() })).source).toEqual({
      kind: 'invalid',
      renderer: 'merge',
      tag: what === 'is empty' ? undefined : 'undecodable-config',
      message: expect.stringMatching(message),
    });
  });

  it('goes to the pod renderer if there is a release, even when it is empty', () => {
    const data = { release: 'registry.test/release:4.19\n', config: '', 'os-stream': 'rhel-9' };
    expect(poolOf(stored(nodePoolSecret('worker', '', data)))).toMatchObject({
      managed: true,
      nodePool: 'clusters/workers',
      source: {
        kind: 'pod',
        release: 'registry.test/release:4.19',
        config: Buffer.alloc(0),
        osStream: 'rhel-9',
        hashes: { pullSecret: '217e580d', configuration: '77074ba4', cloudConfig: '' },
      },
    });
  });

  it('stays the same object until a key that it is made from changes', () => {
    const first = readTokenSecret(secretWith({ config: 'a', token: 'x' }));
    const sourceAfter = (data: Data) =>
      readTokenSecret(edited(first.secret, data), first).pool.source;
    expect(sourceAfter({ token: 'y', reason: 'AsExpected' })).toBe(first.pool.source);
    expect(sourceAfter({ config: 'b' })).not.toEqual(first.pool.source);
  });
});

describe('the tokens of a token Secret', () => {
  const toB = (keyring: Keyring) => rotate(keyring, 'b', 60_000, NOW);

  it('are trimmed, and dated to the millisecond', () => {
    const marks = { generatedAt: '2030-01-01T01:00:00.123456789+01:00' };
    expect(poolOf(secretWith({ token: 'b\n', old_token: ' a\n' }, marks)).keyring).toEqual({
      current: { secret: 'b', issuedAt: NOW + 123 },
      previous: [{ digest: digestOf('a') }],
    });
  });

  it('are to be minted if the key is absent, but not if it is empty', () => {
    const [absent, empty] = [poolOf(secretWith({})), poolOf(secretWith({ token: '\n' }))];
    expect([absent.keyring.current, empty.keyring.current]).toEqual([undefined, undefined]);
    expect(absent.tokenProblem).toBeUndefined();
    expect(empty.tokenProblem).toMatch(/empty/);
  });

  it('rotate as HyperShift rotates them', () => {
    const secret = written(secretWith({ token: 'a\n' }), toB);
    expect(dataOf(secret)).toMatchObject({ token: 'b', old_token: 'a' });
    expect(poolOf(secret).keyring).toEqual({
      current: { secret: 'b', issuedAt: NOW },
      previous: [{ digest: digestOf('a'), expiresAt: NOW + 60_000 }],
    });
  });

  it("keep another server's old_token until that server rotates again", () => {
    const secret = written(secretWith({ token: 'b', old_token: 'a' }));
    expect(poolOf(secret).keyring.previous).toEqual([{ digest: digestOf('a') }]);
    const again = edited(secret, { token: 'c', old_token: 'b' });
    expect(poolOf(again).keyring.previous).toEqual([{ digest: digestOf('b') }]);
  });

  it("end another server's old_token at our next timed rotation", () => {
    const generatedAt = new Date(NOW - DEFAULT_GRACE_MS).toISOString();
    const secret = written(secretWith({ token: 'a', old_token: 'z' }, { generatedAt }), toB);
    const { previous } = prune(poolOf(secret).keyring, NOW);
    expect(previous.map(({ digest, ended }) => [digest, ended])).toEqual([
      [digestOf('a'), undefined],
      [digestOf('z'), 'expired'],
    ]);
  });

  it('lose an old_token that is revoked, and do not take it back', () => {
    const secret = written(written(secretWith({ token: 'a' }), toB), (keyring) =>
      revoke(keyring, digestOf('a'), 'unused', NOW),
    );
    expect(Object.keys(dataOf(secret))).not.toContain('old_token');
    expect(poolOf(edited(secret, { old_token: 'a' })).keyring.previous).toMatchObject([
      { ended: 'revoked' },
    ]);
    expect(poolOf(edited(secret, { token: 'a' })).tokenProblem).toMatch(/revoked/);
  });

  describe('when a manifest with the first token is applied again', () => {
    const toC = (keyring: Keyring) => rotate(keyring, 'c', 0, NOW);
    const revoking = (token: string) => (keyring: Keyring) =>
      revoke(keyring, digestOf(token), 'c', NOW);
    const applied = (...changes: ((keyring: Keyring) => Keyring)[]) =>
      edited(changes.reduce(written, secretWith({ token: 'a' })), { token: 'a' });
    const live = (secret: Secret) =>
      [...'abcd'].filter((token) =>
        sharedBindings(poolOf(secret)).some(
          (binding) => binding.digest === digestOf(token) && bindingState(binding, NOW) === 'live',
        ),
      );

    it('keep the one that was handed out last, through later writes too', () => {
      expect(live(applied(toB))).toEqual(['a', 'b']);
      expect(live(written(applied(toB, toC)))).toEqual(['a', 'c']);
    });

    it('keep the replacement of one that was revoked', () => {
      expect(live(applied(revoking('a')))).toEqual(['c']);
    });

    it('still lose it to a revocation, or to a new token typed by hand', () => {
      expect(live(written(applied(toB), revoking('b')))).toEqual(['a']);
      expect(live(edited(applied(toB), { token: 'd' }))).toEqual(['a', 'd']);
    });
  });

  it('follow an edit by hand, which ends only the token that it replaces', () => {
    const { keyring } = poolOf(edited(written(secretWith({ token: 'a' }), toB), { token: 'c' }));
    expect(keyring.current?.secret).toBe('c');
    expect(keyring.previous.map(({ digest }) => digest)).toEqual([digestOf('a')]);
  });
});

describe('the identity of a pool', () => {
  const { metadata, data } = written(secretWith({ token: 'a' }));

  it('survives a restore from backup', () => {
    expect(poolOf({ metadata: { ...metadata, uid: 'uid-2' }, data }).uid).toBe('uid-1');
  });

  it('does not pass to a copy under another name', () => {
    const copy = { metadata: { ...metadata, name: 'copy', uid: 'uid-2' }, data };
    expect(poolOf(copy).uid).toBe('uid-2');
  });
});

describe('a token Secret that cannot take a status', () => {
  it.each([
    ['immutable', { ...secretWith({ config: 'a' }), immutable: true }],
    ['too near 1 MiB', secretWith({ config: 'a'.repeat(1024 * 1024 - 100) })],
    ['format 2', secretWith({ config: 'a', 'pilotlight.json': '{"format":2}' })],
  ])('is failed on every replica: %s', (cause, secret) => {
    const renderers = { merge: mergeRenderer(engine), url: urlRenderer() };
    const planner = new RenderPlanner(new PoolIndex(), renderers, AbortSignal.abort());
    const pool = poolOf(secret);
    expect(poolState(pool, planner.planFor(pool))).toBe('failed');
    expect(pool.failure?.message).toContain(cause);
  });
});

describe('the expiry of a token Secret', () => {
  it('is read from its annotation', () => {
    expect(poolOf(secretWith({}, { expiresAt: '2030-01-01T00:00:00Z' })).expiresAt).toBe(NOW);
  });

  it.each(['tomorrow', '1', '2030-01-01', ''])('is not guessed from %j', (expiresAt) => {
    expect(poolOf(secretWith({ config: 'a' }, { expiresAt }))).toMatchObject({
      expiresAt: undefined,
      source: { kind: 'invalid', message: expect.stringContaining('RFC 3339') },
    });
  });
});

it('reads check-in from annotations, for any renderer and while the config is broken', () => {
  for (const data of [{ config: '{}' }, { release: 'example.test/release:1' }, {}] as Data[]) {
    const before = readTokenSecret(secretWith(data));
    const sourceWith = (value: string) =>
      readTokenSecret(edited(before.secret, {}, { 'pilotlight.dev/check-in': value }), before).pool
        .source;
    expect(before.pool.source).not.toHaveProperty('checkIn');
    expect(sourceWith('true')).toEqual({ ...before.pool.source, checkIn: { withinMs: 1_200_000 } });
    expect(sourceWith('yes')).toMatchObject({
      kind: 'invalid',
      message: 'the annotation pilotlight.dev/check-in must be "true" or "false"',
    });
  }
});
