import { expect, test } from 'vitest';
import { DAY_MS, settableClock } from '../support/clock.ts';
import { saying, wordIn } from '../support/configs.ts';
import { call } from '../support/http.ts';
import { writeFiles } from '../support/scratch.ts';
import { newSite } from '../support/site.ts';
import { newChain } from '../tls/pki.ts';

const POOLS = { 'worker/a.ign': saying('hello') };

test('a changed certificate is served without a restart, and user data gets its CA', async () => {
  const site = newSite(POOLS);
  const install = async () => {
    const { ca, pair } = await newChain();
    writeFiles(site.dir, { crt: pair.cert, key: pair.key, ca });
    return ca;
  };
  const old = await install();
  const server = await site.serve('--cert-file', 'crt', '--key-file', 'key', '--ca-file', 'ca');
  const health = async (ca: string) => (await call(`${server.urls.nodes}/healthz`, { ca })).status;
  expect(await health(old)).toBe(200);

  const renewed = await install();
  await expect.poll(() => health(renewed)).toBe(200);
  await expect(health(old)).rejects.toThrow(/certificate/);
  const [{ source }] = (await server.userData('worker')).ignition.security.tls
    .certificateAuthorities;
  expect(atob(source.split(',')[1]).trim()).toBe(renewed.trim());
});

test('the self-made certificate also covers --cert-hosts', async () => {
  const server = await newSite(POOLS).serve('--cert-hosts', 'a.example.test,b.example.test');
  const health = (host: string) =>
    call(`${server.urls.nodes}/healthz`, { ca: server.ca, headers: { host } });
  expect((await health('b.example.test')).status).toBe(200);
  await expect(health('c.example.test')).rejects.toThrow('altnames');
});

test('--no-tls serves plain HTTP, and user data points at --public-url', async () => {
  const server = await newSite(POOLS).serve(
    '--no-tls',
    '--public-url',
    'https://boot.example.test',
  );
  await server.until('worker');
  expect(server.urls.nodes).toMatch(/^http:/);
  expect(wordIn((await server.fetch(await server.token('worker'))).text)).toBe('hello');
  const { config, security } = (await server.userData('worker')).ignition;
  expect(config.merge[0].source).toBe('https://boot.example.test/ignition');
  expect(security).toBeUndefined();
});

test('the admin listener speaks TLS on a host not known to be loopback', async () => {
  const site = newSite(POOLS);
  // The resolver reads this as 127.0.0.1, so the test opens no port to the network.
  const server = await site.serve('--admin-addr', '127.1:0');
  expect(server.urls.admin).toMatch(/^https:/);
  expect(await site.cli('status')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('worker'),
  });
  const plain = await site.cli('status', '--server', server.urls.admin.replace('https', 'http'));
  expect(plain).toMatchObject({ code: 1, stderr: expect.stringContaining('TLS listener') });
});

test('user data comes with a warning and the cure once the self-made CA has expired', async () => {
  const clock = settableClock();
  const site = newSite({ 'worker/a.ign': '{"ignition":{"version":"3.2.0"}}' });
  Object.assign(site.env, clock.env);
  const server = await site.serve();
  await server.until('worker');
  const warnings = async () =>
    (await server.api('GET /pools/worker/user-data')).headers['pilotlight-warning'];
  expect(await warnings()).not.toContain('expired');
  clock.set(21 * 365 * DAY_MS);
  await expect.poll(warnings).toMatch(/self-made CA expired at .* delete tls\//);
});
