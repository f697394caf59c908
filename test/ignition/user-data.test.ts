import { gzipSync } from 'node:zlib';
import { describe, expect, it, vi } from 'vitest';
import {
  asKernelArgument,
  formatBundle,
  parseBundle,
  sizeWarnings,
  userData,
} from '../../src/ignition/user-data.ts';
import { bootNode, fetchConfig, startNode } from '../support/ignition.ts';
import { findPrograms } from '../support/programs.ts';
import { startUpstream, type UpstreamOptions } from '../support/upstream.ts';
import { newChain, testController } from '../tls/pki.ts';

const ignition = await findPrograms('ignition');
const { authority, ca, pair } = await newChain(['localhost', '127.0.0.1', '::1']);
const otherCa = (await newChain()).ca;
const token = '7d0f6f0e-5f0b-4c53-9d5e-3b1c8a2e4f61';
const url = 'https://boot.example.test:9090';

describe('user data', () => {
  it('holds only a URL and a token when nothing else is asked for', () => {
    const httpHeaders = [{ name: 'Authorization', value: `Bearer ${token}` }];
    expect(userData({ url, token, compress: false, proxy: { noProxy: [] } })).toStrictEqual({
      ignition: {
        version: '3.2.0',
        config: { merge: [{ source: `${url}/ignition`, httpHeaders }] },
      },
    });
  });

  it.each([
    ['https://a.test/', 'https://a.test/ignition'],
    ['https://a.test/boot//', 'https://a.test/boot/ignition'],
    ['http://[2001:db8::7]:9090/a b', 'http://[2001:db8::7]:9090/a%20b/ignition'],
    ['https://user:secret@a.test/boot?key=secret#top', 'https://a.test/boot/ignition'],
  ])('turns the base %s into %s', (url, source) => {
    expect(userData({ url, token })).toHaveProperty('ignition.config.merge.0.source', source);
  });

  it('fits a kernel command line with the self-made CA, leaving room for other arguments', () => {
    const argument = asKernelArgument(userData({ url, token, ca, compress: true }));
    expect(argument).toMatch(/^ignition\.config\.url=data:;base64,[\w+/=]+$/);
    expect(argument.length).toBeLessThan(1500);
  });

  it.each([
    ['json', 16_384, []],
    ['json', 16_385, ['AWS']],
    ['json', 65_537, ['AWS', 'Azure and OpenStack']],
    ['karg', 2048, []],
    ['karg', 2049, ['kernel command line']],
  ] as const)('as %s of %i bytes is too large for %j', (format, bytes, platforms) => {
    expect(sizeWarnings(`é${'x'.repeat(bytes - 2)}`, format)).toEqual(
      platforms.map((name) => expect.stringContaining(name)),
    );
  });
});

describe('a PEM bundle', () => {
  it.each([
    ['a private key', ca + authority.key + otherCa],
    ['a repeated certificate', ca + otherCa + ca],
    ['no newline between blocks', ca.trim() + otherCa.trim()],
    ['a byte order mark and indentation', `\uFEFF${ca}${otherCa.replace(/^/gm, '  ')}`],
    ['a certificate that is commented out', `${ca}${pair.cert.replace(/^/gm, '# ')}\n${otherCa}`],
  ])('is cleaned of %s', (_, pem) => {
    expect(formatBundle(parseBundle(pem))).toBe(ca + otherCa);
  });

  it.each([
    ['no PEM certificate found', authority.key],
    ['certificate 2 is damaged or cut off', ca + otherCa.slice(0, -30)],
    ['certificate 1 is damaged or cut off', ca.replace(/\n.{64}/, '')],
  ])('is refused: %s', (message, ca) => {
    expect(() => userData({ url, token, ca })).toThrow(message);
  });
});

describe.skipIf(!ignition)('the real client', () => {
  const payload = JSON.stringify({
    ignition: { version: '3.2.0' },
    storage: { files: [{ path: '/etc/motd', contents: { source: 'data:,hello' } }] },
  });
  const serve = (host?: UpstreamOptions['host']) =>
    startUpstream(
      (request, response) =>
        response.end(request.url?.endsWith('.gz') ? gzipSync(payload) : payload),
      { tls: pair, host },
    );
  const options = () => ({ signal: testController().signal });
  const boot = async (pointer: object) => (await bootNode(pointer, options())).read('/etc/motd');

  it.each([
    ['127.0.0.1', '127.0.0.1'],
    ['localhost', '127.0.0.1'],
    ['[::1]', '::1'],
  ] as const)('trusts the self-made chain at %s', async (name, host) => {
    const server = await serve(host);
    const url = `https://${name}:${new URL(server.url).port}`;
    expect(await boot(userData({ url, token, ca }))).toBe('hello');
    expect(server.requests[0]?.headers.authorization).toBe(`Bearer ${token}`);
  });

  it('trusts a chain made on a clock that is ahead, with dates after 2049', async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: Date.UTC(2060, 0, 1, 0, 0, 0, 123) });
    const { pair, ca } = await newChain().finally(() => vi.useRealTimers());
    const { url } = await startUpstream((_, response) => response.end(payload), { tls: pair });
    expect(await boot(userData({ url, token, ca }))).toBe('hello');
  });

  it('sends no token to a server of another CA', async () => {
    const server = await serve();
    const node = startNode(userData({ url: server.url, token, ca: otherCa }), options());
    await expect.poll(() => node.log).toContain('unknown authority');
    await node.stop();
    expect(server.requests).toEqual([]);
  });

  it('accepts a bundle that had comments, blank lines and CRLF', async () => {
    const bundle = `# old\n${otherCa}\n\nsubject=new\n${ca}\n# end\n\n`.replaceAll('\n', '\r\n');
    expect(await boot(userData({ url: (await serve()).url, token, ca: bundle }))).toBe('hello');
  });

  it('fetches a compressed payload under a path prefix', async () => {
    const server = await serve();
    const url = `${server.url}/boot/`;
    expect(await boot(userData({ url, token, ca, compress: true }))).toBe('hello');
    expect(server.requests[0]?.url).toBe('/boot/ignition.gz');
  });

  it.each(['ends in a newline\n', 'naïve'])('sends the token %j in base64', async (token) => {
    const server = await serve();
    expect(await boot(userData({ url: server.url, token, ca }))).toBe('hello');
    const base64 = Buffer.from(token).toString('base64');
    expect(server.requests[0]?.headers.authorization).toBe(`Bearer ${base64}`);
  });

  it('accepts proxy settings, even with a repeated exception', async () => {
    const { url } = await serve();
    const proxy = { httpProxy: url, httpsProxy: url, noProxy: ['127.0.0.1', '', '127.0.0.1'] };
    const { config } = await fetchConfig(userData({ url, token, ca, proxy }), options());
    expect(config).toHaveProperty('ignition.proxy', { ...proxy, noProxy: ['127.0.0.1'] });
  });

  it("follows the kernel argument's data URL", async () => {
    const argument = asKernelArgument(userData({ url: (await serve()).url, token, ca }));
    const source = argument.slice('ignition.config.url='.length);
    const stub = { ignition: { version: '3.2.0', config: { replace: { source } } } };
    expect(await boot(stub)).toBe('hello');
  });
});
