import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { KeyObject, webcrypto } from 'node:crypto';
import { connect } from 'node:net';
import { describe, expect, test } from 'vitest';
import { proxyFor } from '../../src/doctor/proxy.ts';
import type { KeyPair } from '../../src/pools/store.ts';
import { saying } from '../support/configs.ts';
import { startNode } from '../support/ignition.ts';
import { freePort } from '../support/ports.ts';
import { findPrograms } from '../support/programs.ts';
import { startUpstream } from '../support/upstream.ts';
import { DAY_MS, newChain } from '../tls/pki.ts';
import { lastLine, lines, UNRESOLVABLE, pointerTo, SECRET, SHORT, startRaw } from './harness.ts';

const ignition = await findPrograms('ignition');
const serving = (tls?: KeyPair) =>
  startUpstream((_request, response) => response.end(saying('a')), { tls });

/** What a real node prints once it has either booted or failed an attempt. */
async function ignitionLog(pointer: object) {
  const node = startNode(pointer);
  await expect
    .poll(() => !node.running || node.log.includes('GET error'))
    .toBe(true)
    .finally(node.stop);
  return (await node.done).log;
}

async function selfSigned({
  days = [-1, 1],
  named = true,
  usage = 'serverAuth' as 'serverAuth' | 'clientAuth',
}) {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const [notBefore, notAfter] = days.map((day) => new Date(Date.now() + day * DAY_MS));
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...{ name: 'CN=localhost', keys, signingAlgorithm: algorithm, notBefore, notAfter },
    extensions: [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage[usage]]),
      ...(named
        ? [new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: 'localhost' }])]
        : []),
    ],
  });
  const key = `${KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' })}`;
  const cert = `${certificate.toString('pem')}\n`;
  return { pair: { cert, key }, ca: cert };
}

test('DNS fails on a name that does not resolve', async () => {
  expect(await lastLine(pointerTo(`https://${UNRESOLVABLE}`))).toMatch(
    /^FAIL DNS: x+\.test does not resolve.*--public-url/,
  );
});

test('TCP fails on a closed port, after a warning about loopback', async () => {
  const [, dns, tcp] = await lines(pointerTo(`https://127.0.0.1:${await freePort()}`));
  expect(dns).toMatch(/^warn DNS: .*loopback/);
  expect(tcp).toMatch(/^FAIL TCP: 127\.0\.0\.1:\d+ refused the connection/);
});

describe('TLS', () => {
  const local = () => newChain(['localhost']);
  type Make = () => Promise<{ pair: KeyPair; ca?: string }>;
  const faults: [string, Make, doctor: string, node: string][] = [
    [
      'another CA',
      async () => ({ ...(await local()), ca: (await local()).ca }),
      'holds another CA',
      'unknown authority',
    ],
    ['no CA', async () => ({ pair: (await local()).pair }), 'holds no CA', 'unknown authority'],
    ['another name', () => newChain(['other.test']), 'only DNS:other.test', 'not localhost'],
    [
      'a common name alone',
      () => selfSigned({ named: false }),
      'ignores the common name',
      'Common Name',
    ],
    ['an expired certificate', () => selfSigned({ days: [-2, -1] }), 'expired on', 'is after'],
    [
      'a certificate from the future',
      () => selfSigned({ days: [1, 2] }),
      'not valid until',
      'is before',
    ],
    [
      "a client's certificate",
      () => selfSigned({ usage: 'clientAuth' }),
      'INVALID_PURPOSE',
      'key usage',
    ],
  ];

  test.each(faults)(
    'breaks on %s as a node does, and sends no token',
    async (_fault, make, cause, logged) => {
      const { pair, ca } = await make();
      const server = await serving(pair);
      const pointer = pointerTo(server.url.replace('127.0.0.1', 'localhost'), { ca });
      expect(await lastLine(pointer)).toMatch(new RegExp(`^FAIL TLS: .*${cause}`));
      if (ignition) expect(await ignitionLog(pointer)).toContain(logged);
      expect(server.requests).toEqual([]);
    },
  );

  test('trusts the serving certificate itself in place of its CA, as a node does', async () => {
    const { pair } = await newChain();
    const pointer = pointerTo((await serving(pair)).url, { ca: pair.cert });
    expect((await lines(pointer))[3]).toMatch(/^ok TLS/);
    if (ignition) expect(await ignitionLog(pointer)).toContain('GET result: OK');
  });

  test('fails on a port that speaks plain HTTP', async () => {
    const url = (await serving()).url.replace('http:', 'https:');
    expect(await lastLine(pointerTo(url))).toMatch(/^FAIL TLS: .* does not speak TLS/);
  });

  test('fails on a port that hangs up, or stays silent', async () => {
    const rude = pointerTo(`https://${await startRaw((socket) => socket.end())}`);
    expect(await lastLine(rude)).toMatch(/^FAIL TLS: .* broke off the handshake/);
    const silent = pointerTo(`https://${await startRaw(() => {})}`);
    expect(await lastLine(silent, SHORT)).toMatch(/^FAIL TLS: .* no handshake within 3s/);
  });
});

describe("the pointer's proxy", () => {
  /** Takes every tunnel to one loopback port, or else answers `status`. */
  async function startProxy(status: number, port = 0) {
    const heads: string[] = [];
    const place = await startRaw((socket) =>
      socket.once('data', (head) => {
        heads.push(`${head}`);
        socket.write(`HTTP/1.1 ${status} -\r\n\r\n`);
        if (port) socket.pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(socket);
      }),
    );
    return { heads, url: `http://node:${SECRET}@${place}` };
  }
  const behind = (httpsProxy: string, ca?: string) =>
    pointerTo(`https://${UNRESOLVABLE}`, { ca, proxy: { httpsProxy } });

  test('resolves the name, gets its login, and carries TLS', async () => {
    const { pair, ca } = await newChain([UNRESOLVABLE]);
    const proxy = await startProxy(200, Number(new URL((await serving(pair)).url).port));
    const [, , tcp, tls, token] = await lines(behind(proxy.url, ca));
    expect([tcp, tls, token].join('\n')).toMatch(/^ok TCP: .* through 127.*\nok TLS.*\nok token/);
    expect(proxy.heads[0]).toContain(`CONNECT ${UNRESOLVABLE}:443 `);
    expect(proxy.heads[0]).toContain(`Basic ${btoa(`node:${SECRET}`)}`);
  });

  test('gets the whole URL of a plain request', async () => {
    const proxy = await startProxy(407);
    const pointer = pointerTo(`http://${UNRESOLVABLE}`, { proxy: { httpProxy: proxy.url } });
    expect(await lastLine(pointer)).toContain('wants a login');
    expect(proxy.heads[0]).toContain(`HEAD http://${UNRESOLVABLE}/ignition `);
  });

  test.each([
    [407, 'user and password'],
    [502, 'noProxy'],
  ])('fails TCP if it answers %i', async (status, fix) => {
    const line = await lastLine(behind((await startProxy(status)).url));
    expect(line).toMatch(new RegExp(`^FAIL TCP: the proxy .* answered ${status}.*${fix}`));
  });

  test('is named if it is what does not resolve, listen or answer', async () => {
    expect(await lastLine(behind(`http://a:${SECRET}@${UNRESOLVABLE}`))).toMatch(
      /^FAIL DNS: the proxy/,
    );
    expect(await lastLine(behind(`http://127.0.0.1:${await freePort()}`))).toMatch(
      /^FAIL TCP: the proxy .* refused/,
    );
    expect(await lastLine(behind(`http://${await startRaw(() => {})}`), SHORT)).toMatch(
      /^FAIL TCP: .*ETIMEDOUT/,
    );
  });

  test.skipIf(!ignition)(
    'for HTTP is not taken for HTTPS, as a node does not take it',
    async () => {
      const proxy = await startProxy(502);
      const pointer = pointerTo(`https://${UNRESOLVABLE}`, { proxy: { httpProxy: proxy.url } });
      expect(await ignitionLog(pointer)).toContain('no such host');
      expect(await lastLine(pointer)).toMatch(/^FAIL DNS: x/);
      expect(proxy.heads).toEqual([]);
    },
  );

  test.each([
    ['a.b.test', '*', false],
    ['a.b.test', 'B.test', false],
    ['b.test', 'c.test, b.test', false],
    ['b.test', '.b.test', true],
    ['a.b.test', '*.b.test', false],
    ['ab.test', 'b.test', true],
    ['b.test', 'b.test:443', false],
    ['b.test', 'b.test:80', true],
    ['192.0.2.1', '192.0.2.0/24', false],
    ['192.0.2.1', '192.0.3.0/24,192.0.2.0/99,2.1', true],
    ['[2001:db8::1]', '2001:db8:0::1', false],
    ['localhost', '', false],
    ['127.0.0.2', '', false],
  ])('for %s with noProxy %j is taken: %s', (host, entry, taken) => {
    const settings = { httpsProxy: 'http://proxy.test', noProxy: [entry] };
    expect(proxyFor(new URL(`https://${host}`), settings) !== undefined).toBe(taken);
  });
});
