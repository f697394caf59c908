import { randomBytes } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { PayloadCache } from '../../src/delivery/cache.ts';
import { slot } from '../../src/delivery/slots.ts';
import type { NodeBody, NodeVariant } from '../../src/delivery/variants.ts';
import { checkPayload } from '../../src/ignition/check.ts';
import { lowerPayload } from '../../src/ignition/lower.ts';
import { checkNodes } from '../../src/ignition/overlay/check-nodes.ts';
import { overlayPayload } from '../../src/ignition/overlay/merge.ts';
import { compareSpecs } from '../../src/ignition/spec.ts';
import type { Render } from '../../src/pools/pool.ts';
import { runs } from '../ignition/arbitraries.ts';
import { bytesOf, compose, dataUrl, gzipped, ignition, withFiles } from '../ignition/configs.ts';
import { overlayCases } from '../ignition/overlay/arbitraries.ts';
import { configWith } from '../support/configs.ts';
import { engine } from '../support/engine.ts';
import { bootNode } from '../support/ignition.ts';
import { findPrograms } from '../support/programs.ts';

const programs = await findPrograms('ignition');

/** A cache for one payload, which counts the tasks that it gives to the engine. */
function cacheOf(payload: Uint8Array) {
  const calls = { overlayPayload: 0, indexPayload: 0, running: 0, mostRunning: 0 };
  const counting: typeof engine = {
    ...engine,
    indexPayload: (...args) => (calls.indexPayload++, engine.indexPayload(...args)),
    overlayPayload: (...args) => {
      calls.overlayPayload++;
      calls.mostRunning = Math.max(calls.mostRunning, ++calls.running);
      return engine.overlayPayload(...args).finally(() => calls.running--);
    },
  };
  const store = { payloads: { read: async () => Buffer.from(payload) } };
  const cache = new PayloadCache({ store, engine: counting, maxBytes: 2 ** 28 });
  const render = { digest: 'digest', ...checkPayload(payload).summary } as Render;
  const get = async (variant: NodeVariant) => {
    const body = await cache.forNode(render, variant);
    if (!('chunks' in body)) return { reason: body.reason };
    const bytes = Buffer.concat(body.chunks);
    const text = `${variant.gzip ? gunzipSync(bytes) : bytes}`;
    return { text, hasKernelArguments: body.hasKernelArguments };
  };
  return { cache, render, calls, get };
}

/** What a node must get, by the full merge and then the full lowering. */
function mergedFully(base: Uint8Array, { node, machine, extra, spec }: NodeVariant) {
  const overlay = { ...node, machine, extra: extra?.config };
  const { payload, summary } = overlayPayload(base, overlay, machine?.templates.files);
  if (!payload) return { reason: 'node-config-conflict' };
  const isTooNew = spec && compareSpecs(spec, summary.spec) < 0;
  const bytes = isTooNew ? lowerPayload(payload, spec).payload : payload;
  if (!bytes) return { reason: 'spec-too-old' };
  return { text: `${Buffer.from(bytes)}`, hasKernelArguments: summary.hasKernelArguments };
}

const large = compose({
  'a.ign': configWith(
    Object.fromEntries(
      Array.from({ length: 40 }, (_, at) => [`/f${at}`, randomBytes(4000).toString('hex')]),
    ),
    '3.4.0',
  ),
}).payload;

it(
  'gives the bytes of the full merge, and refuses exactly what that refuses',
  { timeout: 60_000 + 100 * runs(0).numRuns },
  async () => {
    const spliced: Record<string, number> = {};
    const property = fc.asyncProperty(overlayCases, async ({ payload, content, extra, spec }) => {
      const variant: NodeVariant = { ...content, extra, spec };
      const expected = mergedFully(payload, variant);
      const { get, calls } = cacheOf(payload);
      expect(await get(variant)).toEqual(expected);
      expect(await get({ ...variant, gzip: true })).toEqual(expected);

      const { node, machine } = variant;
      const [findings] = checkNodes(payload, machine?.templates.files ?? [], [
        { ...node, machine, extra: extra?.config },
      ]);
      const isRefused = findings.some(({ severity }) => severity === 'error');
      expect(isRefused).toBe(expected.reason === 'node-config-conflict');

      // Only a payload that is too new for the client, or does not fit `extra`, may need the full merge.
      if (!spec && !extra) expect(calls.overlayPayload).toBe(0);
      const outcome = expected.reason ?? 'served';
      if (calls.overlayPayload === 0) spliced[outcome] = (spliced[outcome] ?? 0) + 1;
    });
    const { numRuns, seed } = runs(1000);
    await fc.assert(property, { numRuns, seed });
    if (process.env.CASES) console.info(spliced);
    expect(spliced.served).toBeGreaterThan(numRuns / 5);
    expect(spliced['node-config-conflict']).toBeGreaterThan(numRuns / 5);
    expect(spliced['spec-too-old']).toBeGreaterThan(numRuns / 200);
  },
);

it('indexes a payload once, and sends every node the same memory, plain or gzipped', async () => {
  const { cache, render, calls, get } = cacheOf(large);
  const nodeAt = (at: number) => ({ hostname: `n${at}`, config: configWith({ '/f7': `${at}` }) });
  for (const gzip of [false, true]) {
    const first = (await cache.forNode(render, { gzip, node: nodeAt(0) })) as NodeBody;
    const [cached, memory] = [cache.bytes, first.chunks.map(({ buffer }) => buffer)];
    for (let at = 1; at < 5; at++) {
      const variant = { gzip, node: nodeAt(at) };
      expect(await get(variant)).toEqual(mergedFully(large, variant));
      const { chunks, ownBytes } = (await cache.forNode(render, variant)) as NodeBody;
      const copied = chunks.filter(({ buffer }) => !memory.includes(buffer));
      expect(Math.max(ownBytes, Buffer.concat(copied).length)).toBeLessThan(1000);
    }
    expect(cache.bytes).toBe(cached);
  }
  expect(calls).toMatchObject({ indexPayload: 1, overlayPayload: 0 });
});

it('gzips own text that is longer than one stored block', async () => {
  const variant = { gzip: true, node: { config: configWith({ '/own': 'x'.repeat(60_000) }) } };
  const { get, calls } = cacheOf(large);
  expect(await get(variant)).toEqual(mergedFully(large, variant));
  expect(calls.overlayPayload).toBe(0);
});

describe('work that would stall requests', () => {
  const big = 'x'.repeat(200_000);
  const machineWith = (text: string, extra = {}) => {
    const files = [
      { name: 'a.bu.tpl', bytes: bytesOf(`variant: fcos\nversion: 1.4.0\n${text}`), ...extra },
    ];
    return { machine: { name: 'm', variables: {}, templates: { digest: 't', files } } };
  };
  const local = { files: new Map([['big', { kind: 'file', bytes: Buffer.alloc(600_000) }]]) };
  const own = (file: object) => ({ node: { config: JSON.stringify(withFiles(file)) } });

  it.each<[string, NodeVariant]>([
    ['a large config', { node: { config: configWith({ '/own': big }) } }],
    ['a change to a large entry', own({ path: '/big', mode: 0o600 })],
    ['data that expands', own({ path: '/own', contents: gzipped(Buffer.alloc(3_000_000)) })],
    ['a large template', machineWith(`# ${big}`)],
    [
      'a large embedded file',
      machineWith('storage: {files: [{path: /own, contents: {local: big}}]}', { local }),
    ],
  ])('is left to the full merge: %s', async (_, variant) => {
    const payload = bytesOf(configWith({ '/big': big }));
    const { get, calls } = cacheOf(payload);
    const expected = mergedFully(payload, variant);
    expect(expected).toHaveProperty('text');
    expect(await get(variant)).toEqual(expected);
    expect(await get({ ...variant, gzip: true })).toEqual(expected);
    expect(calls.overlayPayload).toBe(1);
  });

  it('takes one place in the queue of the threads, and bounded memory', async () => {
    const { cache, calls, get } = cacheOf(large);
    const config = configWith({ '/own': big });
    const nodes = Array.from({ length: 20 }, (_, at) => ({ hostname: `n${at}`, config }));
    await Promise.all(nodes.map((node) => get({ node })));
    expect(calls).toMatchObject({ overlayPayload: 20, mostRunning: 1 });
    expect(cache.bytes).toBeLessThan(8 * 2 ** 20 + 2 * large.length);
  });
});

describe('an extra config', () => {
  const source = `data:,secret%3D${slot('secret')}%0A`;
  const config = JSON.stringify(ignition(withFiles({ path: '/x', contents: { source } }), '3.1.0'));

  it.each<[string, NodeVariant]>([
    ['a pool token', {}],
    ['an older client', { spec: '3.3.0' }],
    [
      'a node that changes the file',
      { node: { config: JSON.stringify(withFiles({ path: '/x', mode: 0o600 })) } },
    ],
    ['a node token', { node: { hostname: 'n' } }],
    [
      'a node that is merged in full',
      { node: { config: configWith({ '/o': 'x'.repeat(200_000) }) } },
    ],
  ])('has the values of each fetch, for %s', async (_, content) => {
    const { get, calls } = cacheOf(large);
    const { text } = mergedFully(large, { ...content, extra: { id: 'x', config, values: {} } });
    for (const secret of ['one', '"$& two\n']) {
      for (const gzip of [false, true]) {
        const body = await get({
          ...content,
          gzip,
          extra: { id: 'x', config, values: { secret } },
        });
        expect(body.text === text.replace(slot('secret'), encodeURIComponent(secret))).toBe(true);
      }
    }
    expect(calls.overlayPayload).toBeLessThan(2);
  });
});

it.skipIf(!programs)('boots the real client from a gzipped, lowered and spliced body', async () => {
  const template = `variant: fcos
version: 1.5.0
storage:
  files:
    - path: /f7
      mode: {{.mode}}
    - path: /f30
      contents:
        source: data:,note%3D{{.note}}
`;
  const variables = { mode: '0600', note: '"a": 100% é\n- b' };
  const templates = { digest: 't', files: [{ name: 'a.bu.tpl', bytes: bytesOf(template) }] };
  const { cache, render, calls, get } = cacheOf(large);
  const variant = {
    spec: '3.3.0',
    gzip: true,
    machine: { name: 'w-1', variables, templates },
  } as const;
  const { chunks } = (await cache.forNode(render, variant)) as NodeBody;
  const merge = [{ source: dataUrl(Buffer.concat(chunks)), compression: 'gzip' }];

  const node = await bootNode(ignition({ ignition: { config: { merge } } }));
  expect(node.code, node.log).toBe(0);
  expect(node.read('/etc/hostname')).toBe('w-1\n');
  expect(node.read('/f30')).toBe(`note=${variables.note}`);
  expect(node.root.get('/f7')).toMatchObject({ mode: 0o600, contents: { length: 8000 } });
  expect(node.read('/f39')).toHaveLength(8000);
  expect(await get(variant)).toEqual(mergedFully(large, variant));
  expect(calls.overlayPayload).toBe(0);
});
