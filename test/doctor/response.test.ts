// Servers that are not Pilotlight, and proxies that spoil its answers.
import type { ServerResponse } from 'node:http';
import { expect, test } from 'vitest';
import { configWith, saying } from '../support/configs.ts';
import { startUpstream } from '../support/upstream.ts';
import { newChain } from '../tls/pki.ts';
import { lastLine, lines, pointerTo, SECRET, SHORT, startRaw } from './harness.ts';

/** Says to a HEAD that a GET is safe, and leaves the GET to `get`. */
async function allowingGet(get: (response: ServerResponse) => void) {
  const { url } = await startUpstream(({ method }, response) => {
    if (method === 'GET') get(response);
    else response.writeHead(200, { 'pilotlight-token-uses': 'unlimited' }).end();
  });
  return pointerTo(url);
}

test.each([
  [401, 'token: .*refused'],
  [404, 'token: .*--addr'],
  [302, 'token: .*redirect'],
  [502, 'token: .*live backend'],
  [511, 'token: .*HyperShift'],
  [204, 'payload: .*unconfigured'],
])('a bare %i is explained, and none of its text is printed', async (status, line) => {
  const server = await startUpstream((_request, response) =>
    response
      .writeHead(status, SECRET, { location: `/${SECRET}`, 'pilotlight-reason': SECRET })
      .end(),
  );
  expect(await lastLine(pointerTo(server.url))).toMatch(new RegExp(`^FAIL ${line}`));
  expect(server.requests).toHaveLength(1);
});

test.each([200, 405])(
  'a server that answers %i and says nothing of uses gets no GET',
  async (status) => {
    const server = await startUpstream((_request, response) => response.writeHead(status).end());
    expect((await lines(pointerTo(server.url))).slice(-2).join('\n')).toMatch(
      /^skip payload.*\nskip spec/,
    );
    expect(server.requests.map(({ method }) => method)).toEqual(['HEAD']);
  },
);

test('a web page that answers 200 is not taken for an accepted token', async () => {
  const server = await startUpstream((_request, response) =>
    response.writeHead(200, { 'content-type': 'text/html; charset=utf-8' }).end(),
  );
  expect(await lastLine(pointerTo(server.url))).toMatch(/^FAIL token: .*web page/);
});

test("the headers by which HyperShift's server marks a pool as reached are not sent", async () => {
  const server = await startUpstream((_request, response) => response.end());
  const pointer = pointerTo(server.url);
  const [reference] = pointer.ignition.config.merge;
  reference.source += `/${SECRET}?${SECRET}`;
  for (const name of ['NodePool', 'TargetConfigVersionHash', 'User-Agent', 'X-Route']) {
    reference.httpHeaders.push({ name, value: 'Ignition/€' });
  }
  await lines(pointer);
  const [{ headers }] = server.requests;
  expect(Object.keys(headers).filter((name) => /pool|hash|route/.test(name))).toEqual(['x-route']);
  expect(headers['user-agent']).toBe('pilotlight-doctor');
});

test('token fails on silence, on another protocol, and on http to a TLS port', async () => {
  const silent = await startUpstream(() => {});
  expect(await lastLine(pointerTo(silent.url), SHORT)).toMatch(
    /^FAIL token: .*no answer within 3s/,
  );
  const other = await startRaw((socket) =>
    socket.once('data', () => socket.write('SSH-2.0-a\r\n')),
  );
  expect(await lastLine(pointerTo(`http://${other}`))).toContain('does not speak HTTP');
  const { url } = await startUpstream(() => {}, { tls: (await newChain()).pair });
  expect(await lastLine(pointerTo(url.replace('https', 'http')))).toContain('must say https');
});

test.each<[string, (response: ServerResponse) => void, string]>([
  ['an empty body', (response) => response.end(), 'unconfigured'],
  ['a login page', (response) => response.end(`<html>${SECRET}`), 'HTML'],
  ['an invalid config', (response) => response.end(configWith({ [SECRET]: 'a' })), 'storage.files'],
  ['a cut body', (response) => response.write('{', () => response.destroy()), 'broke off'],
  ['a stalled body', (response) => response.write('{'), 'ran out of time after 1 bytes'],
])('payload fails on %s', async (fault, get, cause) => {
  const line = await lastLine(await allowingGet(get), fault.includes('stalled') ? SHORT : {});
  expect(line).toMatch(new RegExp(`^FAIL payload: .*${cause}`));
});

test('payload fails on a body over the limit', async () => {
  const pointer = await allowingGet((response) => response.write(Buffer.alloc(33 * 2 ** 20)));
  expect(await lastLine(pointer)).toMatch(/^FAIL payload: .*32 MiB/);
});

test('payload fails on a hash that does not match', async () => {
  const pointer = await allowingGet((response) => response.end(saying('a')));
  pointer.ignition.config.merge[0].verification = { hash: `sha256-${'0'.repeat(64)}` };
  expect(await lastLine(pointer)).toMatch(/^FAIL payload: .*verification\.hash/);
});

test('spec fails on a payload that is newer than was asked for', async () => {
  const pointer = await allowingGet((response) => response.end(configWith({}, '3.5.0')));
  expect(await lastLine(pointer, { spec: '3.2.0' })).toMatch(/^FAIL spec: the payload is 3\.5\.0/);
});
