import { gunzipSync } from 'node:zlib';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { REASON_HEADER } from '../../src/http/headers.ts';
import { configWith, hugeConfig, saying, wordIn } from '../support/configs.ts';
import { call, open } from '../support/http.ts';
import { bootNode } from '../support/ignition.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { findPrograms } from '../support/programs.ts';
import { IGNITION_HEADERS, type ServerProcess } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { openWire, requestText } from '../support/wire.ts';

const ignition = await findPrograms('ignition');
const whenDone = untilSuiteEnds();
const site = newSite({}, whenDone);
let server: ServerProcess;
let token: string;

const accepting = (spec: string) => ({
  headers: { accept: `application/vnd.coreos.ignition+json;version=${spec}, */*;q=0.1` },
});
const logged = (fields: object) =>
  expect.poll(() => server.logs('request')).toContainEqual(expect.objectContaining(fields));

beforeAll(async () => {
  const silent = await startUpstream(() => {}, { whenDone });
  const kernelArguments = { shouldExist: ['quiet'] };
  site.write({
    'worker/a.ign': saying('hello'),
    'new/a.ign': configWith({ '/etc/word': 'new' }, '3.5.0'),
    'kargs/a.ign': configWith({}, '3.3.0', { kernelArguments }),
    'huge/a.ign': hugeConfig(),
    'slow/pool.yaml': poolAt(silent.url),
  });
  server = await site.serve('--hold', '200ms');
  for (const pool of ['worker', 'new', 'kargs', 'huge']) await server.until(pool);
  token = await server.token('worker');
});

describe('a valid token', () => {
  test('gets the whole payload, with its length', async () => {
    const { status, headers, bytes } = await server.fetch(token);
    expect([status, wordIn(bytes)]).toEqual([200, 'hello']);
    expect(headers).toMatchObject({
      'content-type': 'application/json',
      'content-length': `${bytes.length}`,
      'cache-control': 'no-store',
    });
  });

  test('gets the same headers and no body from HEAD', async () => {
    const head = await server.fetch(token, { method: 'HEAD' });
    expect([head.status, head.text]).toEqual([200, '']);
    expect(head.headers['content-length']).toBe(`${(await server.fetch(token)).bytes.length}`);
  });

  test.each(['', '\n'])('works in base64, encoded with the ending %j', async (ending) => {
    expect(wordIn((await server.fetch(btoa(token + ending))).text)).toBe('hello');
  });

  test.each(['/ignition/', '/ignition//', '//ignition'])(
    'works with a stray slash: %s',
    async (path) => {
      expect(wordIn((await server.fetch(token, { path })).text)).toBe('hello');
    },
  );

  test.each(['/ignition.gz/', '//ignition.gz', '/ignition.gz//'])(
    'gets gzip from %s',
    async (path) => {
      expect(wordIn(gunzipSync((await server.fetch(token, { path })).bytes))).toBe('hello');
    },
  );

  test.each(['/ignition.gz/', '//ignition/'])(
    'is told that it does not belong after %s',
    async (path) => {
      const { headers } = await server.fetch(undefined, { path: path + token });
      expect(headers[REASON_HEADER]).toBe('token-in-url');
    },
  );

  test.each([
    ['gzip', 'gzip'],
    ['br, GZIP;q=0.5', 'gzip'],
    ['gzip;q=0', undefined],
    ['identity', undefined],
    ['*', undefined],
  ])('with Accept-Encoding %j gets the encoding %s', async (asked, encoding) => {
    const { headers, bytes } = await server.fetch(token, { headers: { 'accept-encoding': asked } });
    expect(headers['content-encoding']).toBe(encoding);
    expect(wordIn(encoding ? gunzipSync(bytes) : bytes)).toBe('hello');
  });

  test('gets gzip as content from /ignition.gz', async () => {
    const { headers, bytes } = await server.fetch(token, { path: '/ignition.gz' });
    expect(headers['content-type']).toBe('application/gzip');
    expect(headers['content-encoding']).toBeUndefined();
    expect(wordIn(gunzipSync(bytes))).toBe('hello');
  });

  test.skipIf(!ignition)('boots a real node from compressed user data', async () => {
    const { stdout } = await site.cli('user-data', 'worker', '--compress');
    expect(stdout).toContain('/ignition.gz');
    expect((await bootNode(stdout)).read('/etc/word')).toBe('hello');
  });

  test('is logged as a broken download if the client hangs up in the body', async () => {
    const headers = { authorization: `Bearer ${await server.token('huge')}` };
    (await open(`${server.urls.nodes}/ignition`, { ca: server.ca, headers })).destroy();
    await logged({ pool: 'huge', outcome: 'refused', reason: 'download-broken', status: 200 });
  });
});

describe('while there is nothing to serve', () => {
  test('an ordinary client gets 503, Retry-After and one line', async () => {
    const { status, headers, text } = await server.fetch(await server.token('slow'));
    expect([status, headers['retry-after']]).toEqual([503, '5']);
    expect(text).toMatch(/^[^\n]*being rendered[^\n]*\n$/);
  });

  test('Ignition gets empty 503s on one connection', async () => {
    const authorization = `Bearer ${await server.token('slow')}`;
    const wire = await openWire(server.urls.nodes, server.ca);
    for (const count of [1, 2, 3]) {
      wire.socket.write(requestText('/ignition', { ...IGNITION_HEADERS, authorization }));
      await expect.poll(wire.statuses).toEqual(Array(count).fill(503));
    }
    wire.socket.end();
    expect((await wire.closed).match(/^content-length: 0\r$/gim)).toHaveLength(3);
  });

  test('only Ignition is held, and it is answered when the payload lands', async () => {
    const { promise: released, resolve: release } = gate();
    const upstream = await startUpstream(
      (_request, response) => void released.then(() => response.end(saying('landed'))),
    );
    const holding = await newSite({ 'a/pool.yaml': poolAt(upstream.url) }).serve('--hold', '10m');
    const own = await holding.token('a');
    const held = holding.fetch(own, { headers: IGNITION_HEADERS });
    await expect.poll(() => holding.metric('ign_server_held_requests')).toBe(1);
    expect((await holding.fetch(own)).status).toBe(503);
    release();
    expect(wordIn((await held).text)).toBe('landed');
  });
});

describe('a client of an older spec', () => {
  test('gets a translation', async () => {
    const own = await server.token('new');
    expect((await server.fetch(own)).json.ignition.version).toBe('3.5.0');
    const { json, text } = await server.fetch(own, accepting('3.1.0'));
    expect([json.ignition.version, wordIn(text)]).toEqual(['3.1.0', 'new']);
  });

  test('waits if a field would be lost, and the log names the field', async () => {
    expect((await server.fetch(await server.token('kargs'), accepting('3.2.0'))).status).toBe(503);
    const detail = expect.stringContaining('kernelArguments');
    await logged({ pool: 'kargs', reason: 'spec-too-old', detail });
  });

  test.skipIf(!ignition)('boots, if it is the real one', async () => {
    expect((await bootNode(await server.userData('new'))).read('/etc/word')).toBe('new');
  });
});

describe('a bad credential', () => {
  test.each([undefined, '', 'Bearer', 'Token abc', 'Bearer unknown'])(
    'gets 401 and a challenge: %j',
    async (authorization) => {
      const headers = authorization === undefined ? undefined : { authorization };
      const answer = await server.fetch(undefined, { headers });
      expect(answer.status).toBe(401);
      expect(answer.headers['www-authenticate']).toMatch(/^Bearer /);
    },
  );

  test('in the URL is refused with the reason', async () => {
    const { nodes } = server.urls;
    for (const url of [
      `${nodes}/ignition?token=${token}`,
      `${nodes}/ignition/${token}`,
      `${nodes.replace('//', `//node:${token}@`)}/ignition`,
    ]) {
      const { status, text } = await call(url, { ca: server.ca });
      expect([status, text]).toEqual([401, expect.stringContaining('prints URLs')]);
    }
  });

  test.skipIf(!ignition)('ends the boot of a real node', async () => {
    const userData = JSON.stringify(await server.userData('worker')).replace(token, 'unknown');
    expect(await bootNode(userData)).toMatchObject({
      code: 1,
      log: expect.stringContaining('Unauthorized'),
    });
  });

  test('gets 511 with --unknown-token retry, unless there is no token at all', async () => {
    const lenient = await newSite().serve('--unknown-token', 'retry');
    const answer = await lenient.fetch('unknown', { headers: IGNITION_HEADERS });
    expect([answer.status, answer.text]).toEqual([511, '']);
    expect((await lenient.fetch()).status).toBe(401);
  });
});

test('no header brings a crash, an empty 200, or a 4xx for a valid token', async () => {
  const byte = fc.integer({ min: 0x20, max: 0xff }).filter((code) => code !== 0x7f);
  const noise = fc.string({ unit: byte.map((code) => String.fromCharCode(code)) });
  const header = (...words: string[]) =>
    fc.array(fc.oneof(noise, fc.constantFrom(...words)), { maxLength: 5 }).map((a) => a.join(''));
  const type = 'application/vnd.coreos.ignition+json;version=';
  const valid = `Bearer ${token}`;
  const requests = fc.record({
    authorization: fc.oneof(fc.constant(valid), header('Bearer ', 'Basic ', token, '==', '\t')),
    'accept-encoding': header('gzip', 'identity', ',', ';q=', '0', '*'),
    accept: header(type, `${type}3.0.0`, `${type}2.2.0`, '3.', '99', '-experimental', ',', '"'),
  });

  await fc.assert(
    fc.asyncProperty(requests, async (headers) => {
      const answer = await server.fetch(undefined, { headers });
      expect(headers.authorization === valid ? [200, 503] : [200, 401, 503]).toContain(
        answer.status,
      );
      if (answer.status !== 200) return;
      expect(headers.authorization).toContain(token);
      const packed = answer.headers['content-encoding'] === 'gzip';
      expect(wordIn(packed ? gunzipSync(answer.bytes) : answer.bytes)).toBe('hello');
    }),
    { numRuns: 200 },
  );
  expect(server.child.output).not.toContain('internal-error');
});

function gate() {
  let resolve = () => {};
  const promise = new Promise<void>((done) => (resolve = done));
  return { promise, resolve };
}
