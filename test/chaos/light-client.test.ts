// Each case is put to the real client and to the light one, and both must do the same.
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { gzipSync } from 'node:zlib';
import { describe, it } from 'vitest';
import { createAuthority, issueServingCertificate } from '../../src/tls/issue.ts';
import { configWith } from '../support/configs.ts';
import { findPrograms } from '../support/programs.ts';
import { startUpstream } from '../support/upstream.ts';
import { fetchLightly, type Outcome } from './light-client.ts';
import { fetchWithIgnition } from './real-client.ts';

const hasIgnition = await findPrograms('ignition');
const authority = await createAuthority();
const tls = await issueServingCertificate(authority, ['127.0.0.1']);

const UNIT = { name: 'a.service', enabled: true, contents: '[Install]\nWantedBy=default.target\n' };
const GOOD = configWith({ '/etc/motd': 'hello' }, '3.2.0', { systemd: { units: [UNIT] } });
const GOOD_FILES = { '/etc/motd': 'hello', '/etc/systemd/system/a.service': UNIT.contents };

type Answer = (response: ServerResponse) => void;
const status = (code: number) => (response: ServerResponse) => response.writeHead(code).end();
const body = (bytes: string | Buffer) => (response: ServerResponse) => response.end(bytes);
const cutAfterHeaders = (headers: Record<string, number>) => (response: ServerResponse) =>
  response.writeHead(200, headers).write(GOOD.slice(0, 50), () => response.destroy());
const withFile = (file: object) =>
  JSON.stringify({ ignition: { version: '3.2.0' }, storage: { files: [file] } });

/** The first answer of each case. Every later request gets a good config. */
const CASES: Record<string, Record<string, Answer>> = {
  'boots at once': {
    'a good config': body(GOOD),
    'gzip that was asked for': body(gzipSync(GOOD)),
    'a body that pauses for longer than the header timeout': (response) => {
      response.write(GOOD.slice(0, 50));
      setTimeout(() => response.end(GOOD.slice(50)), 11_000);
    },
  },
  'boots after a retry on the same connection': {
    'a 503 of length 0': (response) => response.writeHead(503, { 'content-length': 0 }).end(),
  },
  'boots after a retry on a new connection': {
    'a 503 with a body': (response) => response.writeHead(503, { 'content-length': 4 }).end('wait'),
    'a 503 of length 0 and then a close': (response) =>
      response.writeHead(503, { 'content-length': 0, connection: 'close' }).end(),
    '500': status(500),
    '503': status(503),
    '511': status(511),
    'a close before the headers': (response) => response.destroy(),
    'a close inside the headers': ({ socket }) => socket?.end('HTTP/1.1 200 OK\r\nconte'),
    'no headers': () => undefined,
  },
  'is cut off': {
    'half a body': cutAfterHeaders({ 'content-length': GOOD.length }),
    'half a chunked body': cutAfterHeaders({}),
  },
  'is not configured': {
    ...Object.fromEntries([204, 302, 401, 404, 408, 429].map((code) => [code, status(code)])),
    'an empty 200': body(''),
    'half a config': body(GOOD.slice(0, 50)),
    'trailing bytes': body(`${GOOD}x`),
    'a byte order mark': body(`\ufeff${GOOD}`),
    'a spec that is too new': body(configWith({ '/etc/motd': 'hello' }, '3.4.0')),
    'a relative path': body(configWith({ '/etc/motd': 'hello', 'not/absolute': '' })),
    'a bad data URL': body(withFile({ path: '/etc/motd', contents: { source: 'data:,%' } })),
    'gzip that was not asked for': body(gzipSync(GOOD)),
    'plain text in place of gzip that was asked for': body(GOOD),
  },
};

function verdictOf(outcome: Outcome, [first, second]: IncomingMessage[]): string {
  if (outcome.end === 'cut') return 'is cut off';
  if (outcome.end !== 'configured' || !isDeepStrictEqual(outcome.files, GOOD_FILES)) {
    return second ? 'fails after a retry' : 'is not configured';
  }
  if (!second) return 'boots at once';
  return `boots after a retry on ${first.socket === second.socket ? 'the same' : 'a new'} connection`;
}

describe.skipIf(!hasIgnition).concurrent('like the real client, the light one', () => {
  const rows = Object.entries(CASES).flatMap(([verdict, cases]) =>
    Object.entries(cases).map(([name, first]) => [verdict, name, first] as const),
  );

  it.for(rows)('%s on %s', async ([verdict, name, first], { expect, onTestFinished, signal }) => {
    async function observe(fetch: (port: number) => Promise<Outcome>) {
      const answer: RequestListener = (_request, response) =>
        requests.length === 1 ? first(response) : response.end(GOOD);
      const { url, requests } = await startUpstream(answer, { tls, whenDone: onTestFinished });
      const outcome = await fetch(Number(new URL(url).port));
      const { accept, authorization, 'accept-encoding': encoding } = requests[0].headers;
      const sent = { path: requests[0].url, accept, authorization, encoding };
      return { verdict: verdictOf(outcome, requests), sent };
    }
    const ca = authority.cert;
    const common = { token: 'a-token', gzip: name.endsWith('gzip that was asked for'), signal };
    const trust = createSecureContext({ ca });
    const [real, light] = await Promise.all([
      observe(async (port) => (await fetchWithIgnition({ ...common, ca, port })).outcome),
      observe((port) => fetchLightly({ ...common, trust, nextPort: () => port })),
    ]);
    expect(real.verdict).toBe(verdict);
    expect(light).toEqual(real);
  });
});
