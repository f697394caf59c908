// The tests that take real time. They run side by side.
import { describe, test } from 'vitest';
import { run } from '../support/child.ts';
import { configWith, saying, wordIn } from '../support/configs.ts';
import { bootNode, startNode } from '../support/ignition.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { findPrograms } from '../support/programs.ts';
import { IGNITION_HEADERS } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { openWire } from '../support/wire.ts';

const programs = await findPrograms('ignition', 'curl');
const whenDone = untilSuiteEnds();

describe.concurrent('with the default timeouts', () => {
  test.skipIf(!programs)(
    'a node waits out a render of 25 s, and a restart needs no upstream',
    async ({ expect }) => {
      const files = { '/etc/word': 'patience', '/etc/deep/down': 'two\nlines\n' };
      const upstream = await startUpstream(
        (_request, response) => setTimeout(() => response.end(configWith(files)), 25_000),
        { whenDone },
      );
      const site = newSite({ 'worker/pool.yaml': poolAt(upstream.url) }, whenDone);
      const server = await site.serve();
      const token = await server.token('worker');
      const curl = (...args: string[]) =>
        run([
          programs?.curl ?? 'curl',
          ...['--silent', '--noproxy', '*', '--cacert', `${site.state}/tls/ca.crt`],
          ...['-H', `Authorization: Bearer ${token}`, ...args, `${server.urls.nodes}/ignition`],
        ]);

      const early = await curl('-i');
      expect(early).toMatch(/^HTTP\/1.1 503 /);
      expect(early).toMatch(/^retry-after: 5\r$/im);

      const node = startNode((await site.cli('user-data', 'worker')).stdout);
      whenDone(async () => void (await node.stop()));
      const [booted, retried] = await Promise.all([node.done, curl('--retry', '10')]);
      expect(booted.code, booted.log).toBe(0);
      expect(booted.log).toContain('Service Unavailable');
      for (const [path, text] of Object.entries(files)) expect(booted.read(path)).toBe(text);
      expect(wordIn(retried.split('\n').at(-1) ?? '')).toBe('patience');
      expect(upstream.requests).toHaveLength(1);

      expect(await server.stop()).toBe(0);
      await upstream.close();
      const restarted = await site.serve();
      const first = await restarted.fetch(token);
      expect([first.status, wordIn(first.text)]).toEqual([200, 'patience']);
      expect((await bootNode(await restarted.userData('worker'))).code).toBe(0);
      expect(await restarted.renders()).toBe(0);
    },
  );

  test('Ignition is held for 8 s before its 503', async ({ expect }) => {
    const upstream = await startUpstream(() => {}, { whenDone });
    const server = await newSite({ 'worker/pool.yaml': poolAt(upstream.url) }, whenDone).serve();
    const answer = await server.fetch(await server.token('worker'), { headers: IGNITION_HEADERS });
    expect([answer.status, answer.text]).toEqual([503, '']);
    await expect.poll(() => server.logs('request')[0]?.durationMs).toBeGreaterThan(7900);
  });

  test('a client too slow to send its request is dropped with no status', async ({ expect }) => {
    const server = await newSite({ 'worker/a.ign': saying('a') }, whenDone).serve();
    const { nodes } = server.urls;
    const halfway = await openWire(nodes, server.ca);
    halfway.socket.write('GET /ignition HTTP/1.1\r\nHost: localhost\r\n');
    const silent = await openWire(nodes, server.ca);
    const noHandshake = await openWire(nodes.replace('https:', 'http:'));
    const received = await Promise.all([halfway, silent, noHandshake].map(({ closed }) => closed));
    expect(received).toEqual(['', '', '']);
  });
});
