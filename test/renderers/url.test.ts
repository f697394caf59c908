import { once } from 'node:events';
import type { RequestListener } from 'node:http';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { NEWEST_SPEC } from '../../src/ignition/spec.ts';
import type { UrlSource } from '../../src/pools/source.ts';
import { RenderError } from '../../src/render/renderer.ts';
import { download, type DownloadLimits } from '../../src/renderers/download.ts';
import { urlRenderer } from '../../src/renderers/url.ts';
import { startUpstream } from '../support/upstream.ts';
import { newChain, newLongChain } from '../tls/pki.ts';

const CONFIG = '{"ignition":{"version":"3.2.0"}}';
const { ca, pair } = await newChain(['127.0.0.1', '::1']);
const sendConfig: RequestListener = (_, response) => response.end(CONFIG);
const never = new AbortController().signal;

const plan = (source: Partial<UrlSource>, limits?: Partial<DownloadLimits>) =>
  urlRenderer(limits).plan({ kind: 'url', url: 'https://a.test/', refreshMs: 1000, ...source });

async function render(
  source: Partial<UrlSource>,
  limits?: Partial<DownloadLimits>,
  signal = never,
) {
  const steps = plan(source, limits).render(signal);
  for (;;) {
    const step = await steps.next();
    if (step.done) return step.value.bytes.toString();
  }
}

/** How a render fails, less the place that begins its message. The URL is given secrets to leak. */
async function failureAt(base: string, limits?: Partial<DownloadLimits>) {
  const url = `${base.replace('//', '//user:secret@')}/worker?key=secret`;
  const error = await render({ url }, limits).catch((error: unknown) => error);
  if (!(error instanceof RenderError)) throw new Error(`not a RenderError: ${error}`);
  expect(error.permanent).toBe(false);
  return `${error.code}: ${error.message.replace(`${base}/worker `, '')}`;
}

/** Accepts connections and says nothing, not even to a TLS greeting. */
async function startSilentServer() {
  const sockets: Socket[] = [];
  const server = createServer((socket) => sockets.push(socket.on('error', () => {}).resume()));
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}`, sockets };
}

describe('a url plan', () => {
  it('is keyed by URL and CA, and not by how often it is refreshed', () => {
    const { key } = plan({});
    expect(plan({ refreshMs: 5 })).toMatchObject({ key, cost: 'remote', refreshMs: 5 });
    expect(plan({ url: 'https://a.test/?role=infra' }).key).not.toBe(key);
    expect(plan({ ca }).key).not.toBe(key);
  });

  it.each(['ftp://user:secret@a.test/', 'a.test/?secret'])('refuses %s unquoted', (url) => {
    expect(() => plan({ url })).toThrow(/^url is not an http or https URL$/);
  });

  it('says what it waits for, without secrets', async () => {
    const steps = plan({ url: 'https://user:secret@a.test/worker?key=secret' }).render(never);
    const { value } = await steps.next();
    expect(value).toEqual({ name: 'fetch', detail: 'waiting for https://a.test/worker' });
  });
});

describe('a url render', () => {
  it.each(['127.0.0.1', '::1'] as const)('asks %s for spec 3.2.0 over TLS', async (host) => {
    const { url, requests } = await startUpstream(sendConfig, { tls: pair, host });
    expect(await render({ url: `${url}/config/worker?a=b`, ca })).toBe(CONFIG);
    expect(requests[0]?.url).toBe('/config/worker?a=b');
    expect(requests[0]?.headers.accept).toContain('ignition+json;version=3.2.0');
    expect(requests[0]?.headers.authorization).toBeUndefined();
    await expect.poll(() => requests[0]?.socket.destroyed).toBe(true);
  });

  it('asks again for the newest spec if 3.2.0 gets a 500, and warns', async () => {
    const { url, requests } = await startUpstream(({ headers }, response) =>
      response.writeHead(headers.accept?.includes('3.2.0') ? 500 : 200).end(CONFIG),
    );
    const steps = plan({ url }).render(never);
    await steps.next();
    expect((await steps.next()).value).toEqual({
      bytes: Buffer.from(CONFIG),
      warnings: [`${url}/ could not serve this config in spec 3.2.0, and used its newest`],
    });
    expect(requests[1]?.headers.accept).toContain(`version=${NEWEST_SPEC}`);
  });

  it.each(['intermediate', 'leaf'] as const)('trusts a caFile with only the %s', async (part) => {
    const chain = await newLongChain();
    const { url } = await startUpstream(sendConfig, { tls: chain.pair });
    expect(await render({ url, ca: chain[part] })).toBe(CONFIG);
    await expect(render({ url, ca: pair.cert })).rejects.toThrow('untrusted CA');
  });

  it("sends the URL's credentials as basic authentication", async () => {
    const { url, requests } = await startUpstream(sendConfig);
    await render({ url: url.replace('//', '//me:p%40ss%@') });
    expect(requests[0]?.headers.authorization).toBe(`Basic ${btoa('me:p@ss%')}`);
  });

  it('takes a config of exactly the size limit, whatever its content type', async () => {
    const { url } = await startUpstream((_, response) =>
      response.setHeader('content-type', 'text/html').end(CONFIG),
    );
    expect(await render({ url }, { maxBytes: CONFIG.length })).toBe(CONFIG);
  });

  it.each([
    [204, 'Unreachable: answered 204'],
    [302, 'Unreachable: answered 302, and redirects are not followed'],
    [404, 'InputMissing: answered 404'],
    [503, 'Unreachable: answered 503'],
  ])('fails on status %i after one request', async (status, expected) => {
    const { url, requests } = await startUpstream((_, response) =>
      response.writeHead(status, 'secret', { location: '/secret' }).end('secret'),
    );
    expect(await failureAt(url)).toBe(expected);
    expect(requests).toHaveLength(1);
  });

  const tooLarge = (size: string) =>
    `InvalidPayload: answered with ${size}, over the limit of 100 bytes`;
  const CUT_OFF = 'InvalidPayload: cut its answer off';

  it.each<[string, RequestListener, string]>([
    ['an empty body', (_, res) => res.end(), 'InvalidPayload: answered with an empty body'],
    [
      'a login page',
      (_, res) => res.end('\uFEFF\n<!doctype html>secret'),
      'InvalidPayload: answered with HTML or XML, not a config',
    ],
    [
      'a body shorter than announced',
      (_, res) => res.setHeader('content-length', 99).write('{}', () => res.destroy()),
      CUT_OFF,
    ],
    ['chunks with no end', (_, res) => res.write('{}', () => res.destroy()), CUT_OFF],
    [
      'chunks with no end on a closing connection',
      (_, res) => res.setHeader('connection', 'close').write('{}', () => res.destroy()),
      CUT_OFF,
    ],
    [
      'a large length',
      (_, res) => res.setHeader('content-length', 101).write('{'),
      tooLarge('101 bytes'),
    ],
    [
      'a body that grows too large',
      (_, res) => res.write('x'.repeat(101)),
      tooLarge('at least 101 bytes'),
    ],
    [
      'a hang-up',
      (_, res) => res.destroy(),
      'Unreachable: closed the connection without an answer',
    ],
    [
      'another protocol',
      (req) => req.socket.write('SSH-2.0\r\n'),
      'Unreachable: does not speak HTTP',
    ],
  ])('fails on %s, and closes the connection', async (_, handler, expected) => {
    const { url, requests } = await startUpstream(handler);
    expect(await failureAt(url, { maxBytes: 100 })).toBe(expected);
    await expect.poll(() => requests[0]?.socket.destroyed).toBe(true);
  });

  it('names a refused connection', async () => {
    const { url, close } = await startUpstream(sendConfig);
    await close();
    expect(await failureAt(url)).toBe('Unreachable: refused the connection');
  });

  it('names an untrusted certificate, and a port without TLS', async () => {
    const secure = await startUpstream(sendConfig, { tls: pair });
    expect(await failureAt(secure.url)).toBe('Unreachable: has a certificate from an untrusted CA');
    const plain = await startUpstream(sendConfig);
    expect(await failureAt(plain.url.replace('http', 'https'))).toBe(
      'Unreachable: does not speak TLS',
    );
  });
});

describe('waiting', () => {
  it('is bounded for the connection', async () => {
    const { url, sockets } = await startSilentServer();
    const failure = await failureAt(url, { connectMs: 50 });
    expect(failure).toBe('Unreachable: accepted no connection within 50ms');
    await expect.poll(() => sockets[0]?.destroyed).toBe(true);
  });

  it('is bounded for the headers', async () => {
    const { url } = await startUpstream(() => {});
    expect(await failureAt(url, { headersMs: 50 })).toBe('Timeout: sent no answer within 50ms');
  });

  it('is bounded inside the body', async () => {
    const { url } = await startUpstream((_, response) => response.write('{'));
    const failure = await failureAt(url, { bodyIdleMs: 50 });
    expect(failure).toBe('Timeout: stalled for 50ms inside its answer');
  });

  const HOUR = { connectMs: 3_600_000, headersMs: 3_600_000, bodyIdleMs: 3_600_000 };

  async function expectAbortToClose(url: string, socket: () => Socket | undefined) {
    const controller = new AbortController();
    const outcome = render({ url }, HOUR, controller.signal).catch((error: unknown) => error);
    await expect.poll(socket).toBeDefined();
    controller.abort(new Error('the pool is gone'));
    expect(await outcome).toBe(controller.signal.reason);
    await expect.poll(() => socket()?.destroyed).toBe(true);
  }

  it('ends on an abort during the handshake', async () => {
    const { url, sockets } = await startSilentServer();
    await expectAbortToClose(url, () => sockets[0]);
  });

  it.each<[string, RequestListener]>([
    ['before the headers', () => {}],
    ['inside the body', (_, response) => response.write('{')],
  ])('ends on an abort %s', async (_, handler) => {
    const { url, requests } = await startUpstream(handler);
    await expectAbortToClose(url, () => requests[0]?.socket);
  });
});

describe('a download', () => {
  it('checks the certificate against a given name, and asks for a given spec', async () => {
    const { pair, ca } = await newChain(['render.test']);
    const { url, requests } = await startUpstream(sendConfig, { tls: pair });
    await expect(download(url, { ca, signal: never })).rejects.toThrow('for another name');
    await download(url, { ca, servername: 'render.test', spec: '3.4.0', signal: never });
    expect(requests[0]?.headers.accept).toContain('version=3.4.0');
  });

  it('gives its caller the status of a refusal', async () => {
    const { url } = await startUpstream((_, response) => response.writeHead(500).end());
    await expect(download(url, { signal: never })).rejects.toMatchObject({ status: 500 });
  });
});
