import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { PilotlightError } from '../../src/base/errors.ts';
import { PayloadCache } from '../../src/delivery/cache.ts';
import { type PayloadRequest, PayloadResolver } from '../../src/delivery/resolver.ts';
import { TemplateStore } from '../../src/machines/template-store.ts';
import { PoolIndex } from '../../src/pools/pool-index.ts';
import type { Pool, Render } from '../../src/pools/pool.ts';
import type { NodeToken } from '../../src/pools/token-records.ts';
import { TokenService } from '../../src/tokens/service.ts';

const render = { digest: 'digest', bytes: 7, spec: '3.2.0', hasKernelArguments: false } as Render;
const replaced = (rest: object) => ({
  keyring: { previous: [{ digest: digestOf('secret'), ...rest }] },
});
const unavailable = () => Promise.reject(new PilotlightError('Unavailable', 'down'));

/** A resolver for pool `a`, on a store in memory whose reads a test can replace. */
function setUp(pool: Partial<Pool> = {}, options = {}) {
  const index = new PoolIndex();
  const keyring = { current: { secret: 'secret' }, previous: [] };
  const put = (rest: Partial<Pool> = {}) =>
    index.putPool({
      name: 'a',
      uid: 'a',
      source: { kind: 'merge', files: [] },
      keyring,
      render,
      ...rest,
    });
  put(pool);
  const store = {
    index,
    sync: async () => {},
    payloads: { read: async () => Buffer.from('payload') },
    nodeTokens: {
      async update(digest: string, change: (token?: NodeToken) => NodeToken | undefined) {
        const token = change(index.nodeToken(digest));
        if (token) index.putNodeToken(token);
        return token;
      },
    },
  };
  const closing = new AbortController();
  onTestFinished(() => closing.abort());
  const tokens = new TokenService(store, () => {});
  // The engine's threads are busy for ever.
  const engine = new Proxy({}, { get: () => () => new Promise(() => {}) });
  const cache = new PayloadCache({ store, engine, maxBytes: 2 ** 20 });
  const defaults = { holdMs: 100_000, refusalIsFinal: true, onWaiting() {} };
  const resolver = new PayloadResolver(
    { store, tokens, cache, templates: new TemplateStore(store.payloads), ...defaults, ...options },
    closing.signal,
  );
  const ask = async (request: Partial<PayloadRequest> = {}) => {
    const decision = await resolver.resolve({
      ...{ credential: 'secret', spec: 'any', gzip: false, hold: false, wantsBody: true },
      ...{ reserve: () => true, gone: () => false, onHeld() {}, ...request },
    });
    return 'chunks' in decision
      ? `${Buffer.concat(decision.chunks)}`
      : `${decision.outcome} ${decision.reason}`;
  };
  const addNodeToken = (maxUses: number) =>
    index.putNodeToken({
      digest: digestOf('node'),
      pool: 'a',
      poolUid: 'a',
      issuedAt: 0,
      uses: 0,
      maxUses,
    });
  return { store, tokens, resolver, closing, put, ask, addNodeToken };
}

it.each([
  ['a current token', {}, {}, 'payload'],
  ['a token in base64 with a newline', {}, { credential: btoa('secret\n') }, 'payload'],
  ['a replaced token in its grace period', replaced({ expiresAt: 9e12 }), {}, 'payload'],
  ['a pool whose last render failed', { failure: {} }, {}, 'payload'],
  ['an unknown token', {}, { credential: 'other' }, 'refused token-unknown'],
  ['an expired token', replaced({ expiresAt: 1 }), {}, 'refused token-expired'],
  ['a revoked token', replaced({ ended: 'revoked' }), {}, 'refused token-revoked'],
  ['an expired pool', { expiresAt: 1 }, {}, 'refused token-expired'],
  ['a pool with no render', { render: undefined }, {}, 'waiting warming'],
  ['a failed pool', { render: undefined, failure: {} }, {}, 'waiting render-failed'],
  ['a missing pool', { source: { kind: 'missing' } }, {}, 'waiting pool-missing'],
  ['a client without spec 3', {}, { spec: 'none' }, 'waiting spec-too-old'],
  ['a full server', {}, { hold: true, reserve: () => false }, 'waiting overloaded'],
])('decides on %s', async (_, pool, request, expected) => {
  expect(await setUp(pool).ask(request)).toBe(expected);
});

it('serves a token for none of the pools in which it is live', async () => {
  const { put, ask } = setUp();
  put({ name: 'b' });
  expect(await ask()).toBe('waiting token-shared');
  put({ name: 'b', expiresAt: 1 });
  expect(await ask()).toBe('payload');
});

it('syncs before a final refusal, and lets the node wait if it cannot', async () => {
  const { store, put, ask } = setUp({ expiresAt: 1 });
  store.sync = unavailable;
  expect(await ask()).toBe('waiting store-unavailable');
  store.sync = async () => put();
  expect(await ask()).toBe('payload');
});

it('does not sync for a refusal that the node will retry', async () => {
  const { store, ask } = setUp({ expiresAt: 1 }, { refusalIsFinal: false });
  store.sync = unavailable;
  expect(await ask()).toBe('refused token-expired');
});

it('lets the node wait if the payload cannot be read, or not within 8 s', async () => {
  const { store, ask } = setUp();
  store.payloads.read = () => Promise.reject(new Error('bug'));
  expect(await ask()).toBe('waiting internal-error');
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  store.payloads.read = () => new Promise(() => {});
  const answer = ask();
  await vi.advanceTimersByTimeAsync(8000);
  expect(await answer).toBe('waiting store-unavailable');
});

it('refuses a token that is revoked while its payload loads', async () => {
  const { store, put, ask } = setUp();
  store.payloads.read = async () => (put(replaced({ ended: 'revoked' })), Buffer.from('payload'));
  expect(await ask()).toBe('refused token-revoked');
});

it.each([
  ['the payload is ready', ({ put }) => put(), 'payload'],
  ['the token ends', ({ put }) => put({ expiresAt: 1 }), 'refused token-expired'],
  ['the server shuts down', ({ closing }) => closing.abort(), 'waiting shutting-down'],
])('holds a request until %s', async (_, act, expected) => {
  const parts = setUp({ render: undefined });
  const answer = parts.ask({ hold: true });
  await expect.poll(() => parts.resolver.held).toBe(1);
  act(parts);
  expect([await answer, parts.resolver.held]).toEqual([expected, 0]);
});

it('answers a held request when its time is up', async () => {
  const { ask } = setUp({ render: undefined }, { holdMs: 20 });
  expect(await ask({ hold: true })).toBe('waiting warming');
});

it('spends a use only on a body that is sent, and only once in a race', async () => {
  const { ask, addNodeToken } = setUp();
  addNodeToken(1);
  const credential = 'node';
  for (const request of [{ wantsBody: false }, { gone: () => true }, { reserve: () => false }]) {
    await ask({ credential, ...request });
  }
  const answers = await Promise.all([ask({ credential }), ask({ credential })]);
  expect(answers).toEqual(['payload', 'refused token-spent']);
});

it('keeps a single-use token from a payload that needs a second fetch', async () => {
  const { ask, addNodeToken } = setUp({ render: { ...render, hasKernelArguments: true } });
  addNodeToken(1);
  expect(await ask({ credential: 'node' })).toBe('waiting second-fetch-needed');
  addNodeToken(2);
  expect(await ask({ credential: 'node' })).toBe('payload');
});

it('does not blame the store when the server is too busy to build a body', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const answer = setUp().ask({ spec: '3.1.0' });
  await vi.advanceTimersByTimeAsync(8000);
  expect(await answer).toBe('waiting overloaded');
});

it('lets a node wait whose token has expired only by a clock that jumped', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { ask } = setUp(replaced({ expiresAt: Date.now() + 9e6 }));
  vi.setSystemTime(Date.now() + 1e7);
  expect(await ask({ hold: true })).toBe('waiting clock-in-doubt');
  vi.advanceTimersByTime(3_600_000);
  expect(await ask()).toBe('refused token-expired');
});

describe('a single use', () => {
  const credential = 'node';

  /** The first write lands at once, and its answer is whatever `answer` gives. */
  function withFirstAnswer(answer: () => Promise<void>) {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const parts = setUp();
    parts.addNodeToken(1);
    const { update } = parts.store.nodeTokens;
    parts.store.nodeTokens.update = async (...args) => {
      parts.store.nodeTokens.update = update;
      const token = await update(...args);
      await answer();
      return token;
    };
    const ask = async (request = {}) => {
      const decision = parts.ask({ credential, ...request });
      await vi.advanceTimersByTimeAsync(9000);
      return decision;
    };
    return { ...parts, ask };
  }
  const after = (ms: number) => () => new Promise<void>((resolve) => setTimeout(resolve, ms));

  it("is given back if the store's answer is lost", async () => {
    const { ask } = withFirstAnswer(unavailable);
    const answers = [await ask(), await ask(), await ask()];
    expect(answers).toEqual(['waiting store-unavailable', 'payload', 'refused token-spent']);
  });

  it('is given back if the client left during the write', async () => {
    let gone = false;
    const { ask } = withFirstAnswer(async () => void (gone = true));
    await ask({ gone: () => gone });
    expect([await ask(), await ask()]).toEqual(['payload', 'refused token-spent']);
  });

  it('makes retries wait while the answer is late, and then serves one', async () => {
    const { ask } = withFirstAnswer(after(20_000));
    expect([await ask(), await ask()]).toEqual([
      'waiting store-unavailable',
      'waiting use-pending',
    ]);
    expect([await ask(), await ask()]).toEqual(['payload', 'refused token-spent']);
  });

  it('is not given back once the token is revoked', async () => {
    const { ask, tokens } = withFirstAnswer(after(10_000));
    await ask();
    await tokens.revoke(tokens.authenticate(credential).binding);
    expect([await ask(), await ask()]).toEqual(Array(2).fill('refused token-revoked'));
  });
});
