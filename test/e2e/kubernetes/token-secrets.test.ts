import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { newCluster, useApiServer } from '../../support/cluster.ts';
import { saying, wordIn } from '../../support/configs.ts';
import { findPrograms } from '../../support/programs.ts';
import {
  ANNOTATIONS,
  nodePoolSecret,
  secretPatch,
  tokenSecret,
} from '../../support/token-secret.ts';

const STATE = 'pilotlight.dev/state';

const machineConfig = (word: string) => `apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-word
  labels: { machineconfiguration.openshift.io/role: worker }
spec:
  config: ${saying(word)}
`;

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('a token Secret', () => {
  const api = useApiServer();

  it("of HyperShift's is served, reported on and kept as its controller expects", async () => {
    const { secrets, data, serve, events } = await newCluster(api());
    const sixHoursAgo = new Date(Date.now() - 6 * 3_600_000).toISOString();
    const config = machineConfig('hi');
    for (const secret of [
      nodePoolSecret('new', config, { token: 'new-1', old_token: 'new-0', payload: 'left' }),
      nodePoolSecret('bare', '', { token: 'bare-1', config: gzipSync(config) }),
      nodePoolSecret('due', config, { token: 'due-1' }, { generatedAt: sixHoursAgo }),
    ]) {
      await secrets.create(secret);
    }
    const server = await serve();
    for (const name of ['new', 'bare', 'due']) await server.until(name);

    // Rotation by the clock.
    await expect.poll(() => data('due')).toMatchObject({ old_token: 'due-1' });
    const headers = { nodepool: 'clusters/bare' };
    for (const token of ['new-1', 'new-0', 'due-1', (await data('due')).token]) {
      expect(wordIn((await server.fetch(btoa(token), { headers })).bytes)).toBe('hi');
    }
    expect(await server.renders()).toBe(1);

    // The status, and the mark on the token's own Secret only.
    const status = { reason: 'AsExpected', message: 'Payload generated successfully' };
    expect(await data('new')).toMatchObject(status);
    const mark = async (name: string) =>
      (await secrets.get(name)).metadata.annotations?.[ANNOTATIONS.reached];
    await expect.poll(() => mark('new')).toBe('True');
    expect(await mark('bare')).toBeUndefined();

    // The copy for in-place upgrades, whatever others do to the Secret.
    const copy = async () => {
      const { payload } = await data('new');
      return payload && wordIn(gunzipSync(Buffer.from(payload, 'base64')));
    };
    expect(await copy()).toBeUndefined();
    await secrets.patch('new', secretPatch({}, { upgradeType: 'InPlace' }));
    await expect.poll(copy).toBe('hi');
    await secrets.patch('new', secretPatch({ payload: null, reason: null }));
    await expect.poll(copy).toBe('hi');
    expect(await data('new')).toMatchObject(status);
    await secrets.patch('new', secretPatch({}, { upgradeType: 'Replace' }));
    await expect.poll(copy).toBeUndefined();

    const reasons = (await events())
      .filter(({ metadata }) => metadata.name.startsWith('due.'))
      .map(({ reason }) => reason);
    expect(reasons.sort()).toEqual(['PayloadReady', 'TokenRotated']);
    expect(JSON.stringify(await events()) + server.child.output).not.toMatch(/new-[01]|due-1/);
  });

  it('serves Butane, and keeps its payload when an edit embeds a file', async () => {
    const { secrets, data, serve } = await newCluster(api());
    const server = await serve();
    const butane = (contents: string) =>
      `variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n    - path: /etc/motd\n      contents: ${contents}\n`;
    await secrets.create(tokenSecret('butane', { config: butane('{ inline: hi }'), token: 'b-1' }));
    await server.until('butane');
    const served = async () => JSON.parse(String((await server.fetch('b-1')).bytes)).storage.files;
    const files = [{ path: '/etc/motd', contents: { source: `data:;base64,${btoa('hi')}` } }];
    expect(await served()).toMatchObject(files);

    await secrets.patch('butane', secretPatch({ config: butane('{ local: motd }') }));
    await expect
      .poll(async () => (await data('butane')).message)
      .toMatch(/config:6:\d+: .*only a config in a folder can embed files/);
    expect(await served()).toMatchObject(files);
  });

  it('has its state as a label, which comes in the same write as its status', async () => {
    const { secrets, data, serve, requests } = await newCluster(api());
    await serve();
    const config = saying('hi');
    await secrets.create(tokenSecret('good', { config, token: 'good' }));
    await secrets.create(tokenSecret('bad', { config: '{', token: 'bad' }));
    await secrets.create({ ...tokenSecret('frozen', { config, token: 'ice' }), immutable: true });
    const states = async () =>
      (await secrets.list({ labelSelector: STATE })).map(
        ({ metadata }) => `${metadata.name} ${metadata.labels?.[STATE]}`,
      );
    await expect.poll(states).toEqual(['bad failed', 'frozen failed', 'good ready']);
    expect((await data('bad')).message).toMatch(/^config:1:/);
    const patches = await requests({ verb: 'patch', resource: 'secrets' });
    expect(patches.filter(({ name }) => name === 'frozen')).toHaveLength(1);

    await secrets.patch('good', secretPatch({ config: '{' }));
    await secrets.patch('bad', secretPatch({ config }));
    await expect.poll(async () => (await data('good')).reason).toBe('InvalidConfig');
    expect(await states()).toContain('good stale');
    await secrets.patch('frozen', { metadata: { labels: { [STATE]: 'ready' } } });
    await expect.poll(states).toEqual(['bad ready', 'frozen failed', 'good stale']);
  });

  it('gets a Warning Event for each warning about its config', async () => {
    const { secrets, events, serve } = await newCluster(api());
    await serve();
    const warnings = async () =>
      (await events())
        .filter(({ type, reason }) => type === 'Warning' && reason === 'ConfigWarning')
        .map(({ message }) => message);
    const config = 'variant: fcos\nversion: 1.6.0\nextra: 1';
    await secrets.create(tokenSecret('warned', { config }));
    await expect.poll(warnings).toEqual([expect.stringMatching(/^config:3:1: warning: extra/)]);
    await secrets.patch('warned', secretPatch({ second: saying('lost') }));
    await expect
      .poll(warnings)
      .toContainEqual(expect.stringMatching(/^second: warning: is left out/));
  });

  it('typed by hand is served, or its status says why not', async () => {
    const { secrets, data, serve } = await newCluster(api());
    const server = await serve();
    const config = saying('hi');
    for (const secret of [
      tokenSecret('typed', { config: machineConfig('hi'), token: 'typed-1\n' }),
      tokenSecret('minted', { config }),
      tokenSecret('empty', { config, token: '' }),
      tokenSecret('twin-a', { config, token: 'twin' }),
      tokenSecret('twin-b', { config, token: 'twin' }),
    ]) {
      await secrets.create(secret);
    }

    await server.until('typed');
    expect((await server.fetch('typed-1')).status).toBe(200);
    await secrets.patch('typed', secretPatch({ token: 'typed-2' }));
    expect((await server.fetch('typed-2')).status).toBe(200);
    expect((await server.fetch('typed-1')).status).toBe(401);

    await expect
      .poll(async () => (await server.fetch((await data('minted')).token)).status)
      .toBe(200);

    const failure = (text: string) => ({
      reason: 'InvalidConfig',
      message: expect.stringContaining(text),
    });
    await expect.poll(() => data('empty')).toMatchObject({ token: '', ...failure('is empty') });
    await expect.poll(() => data('twin-a')).toMatchObject(failure('twin-b has the same token'));
    expect((await server.fetch('twin')).status).toBe(503);
    await secrets.delete('twin-b');
    await server.until('twin-a');
    expect((await server.fetch('twin')).status).toBe(200);
  });

  it('is deleted when it expires, but not for an expiry that cannot be read', async () => {
    const { secrets, data, serve, events } = await newCluster(api());
    await secrets.create(nodePoolSecret('worker', saying('hi'), { token: 'one' }));
    const server = await serve();
    await server.until('worker');

    await secrets.patch('worker', secretPatch({}, { expiresAt: 'tomorrow' }));
    await expect.poll(async () => (await data('worker')).message).toContain('RFC 3339');
    expect((await server.fetch('one')).status).toBe(503);
    await secrets.patch('worker', secretPatch({}, { expiresAt: null }));
    await server.until('worker');
    expect((await server.fetch('one')).status).toBe(200);

    const expiresAt = new Date(Date.now() + 2000);
    await secrets.patch('worker', secretPatch({}, { expiresAt: expiresAt.toISOString() }));
    await expect.poll(() => secrets.list({ fieldSelector: 'metadata.name=worker' })).toEqual([]);
    expect(Date.now()).toBeGreaterThanOrEqual(+expiresAt);
    expect((await server.fetch('one')).status).toBe(401);
    await expect
      .poll(async () => (await events()).find(({ reason }) => reason === 'PoolDeleted'))
      .toMatchObject({ message: 'The pool was deleted, and its tokens have ended' });
  });

  it('keeps its node tokens through a restore from backup', async () => {
    const { secrets, serve } = await newCluster(api());
    await secrets.create(tokenSecret('worker', { config: saying('hi') }));
    const server = await serve();
    await server.until('worker');
    const { token } = (await server.api('POST /pools/worker/tokens', {})).json;

    const { metadata, data } = await secrets.get('worker');
    await secrets.delete('worker');
    await expect.poll(async () => (await server.fetch(token)).status).toBe(401);
    await secrets.create({ metadata: { name: 'worker', annotations: metadata.annotations }, data });
    await expect.poll(async () => (await server.fetch(token)).status).toBe(200);
  });

  it('is not served by an account that lacks a right, which is named in one line', async () => {
    const rules = [{ apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list', 'watch'] }];
    const { child } = await (await newCluster(api(), rules)).launch();
    expect(await child.exited).not.toBe(0);
    expect(child.lastLines).toMatch(/^[^{].* may not: create secrets, .* patch leases$/m);
  });
});
