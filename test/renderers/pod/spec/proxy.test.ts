import { expect, it } from 'vitest';
import { proxyVariablesIn } from '../../../../src/renderers/pod/spec/proxy.ts';
import type { PodRendererOptions } from '../../../../src/renderers/pod/renderer.ts';
import { useApiServer } from '../../../support/cluster.ts';
import { newNamespace, source } from '../namespace.ts';
import { startFakeNode } from '../fake-node.ts';

const api = useApiServer();
const PROXY = 'http://pilot:hunter2@proxy.test:3128';

/** Takes a render as far as its pod, and gives the variables that the controller would find. */
async function start(options: Partial<PodRendererOptions>, caBundle?: string) {
  const { open, namespace, secrets, configMaps } = await newNamespace(api());
  const node = await startFakeNode(api(), namespace);
  const { key } = (await open()).plan();
  const metadata = { name: 'openshift-config-managed-trusted-ca-bundle' };
  if (caBundle) await configMaps.create({ metadata, data: { 'ca-bundle.crt': caBundle } });
  const renderer = await open(options);
  expect(renderer.plan().key).toBe(key);

  const render = renderer.render(source({ config: Buffer.alloc(1_500_000, '#') }));
  const pods = [await node.lookUp(), await node.bind(await node.next())] as const;
  const files = await node.filesOf(pods[1]);
  const env: Record<string, string> = {};
  for (const { name, value, valueFrom } of pods[1].spec?.initContainers?.[2]?.env ?? []) {
    const { name: secret = '', key = '' } = valueFrom?.secretKeyRef ?? {};
    env[name] = value ?? atob((await secrets.get(secret)).data?.[key] ?? '');
  }
  return { node, render, pods, files, env };
}

it('takes the proxy variables that are set, in either case, and no others', () => {
  const wanted = { HTTPS_PROXY: PROXY, no_proxy: '.svc' };
  expect(proxyVariablesIn({ ...wanted, HTTP_PROXY: '', PILOTLIGHT_TRUST_PROXY: '1' })).toEqual(
    wanted,
  );
});

it('gives the controller nothing where there is no proxy and no CA bundle', async () => {
  expect((await start({})).env).toEqual({ HOME: '/tmp' });
});

it("gives the controller the server's proxy and the management cluster's CAs", async () => {
  const proxy = { HTTPS_PROXY: PROXY, NO_PROXY: '.svc' };
  const { env, files, pods } = await start({ proxy }, 'made-up CA');
  expect(env).toMatchObject(proxy);
  expect(files[env.SSL_CERT_FILE?.replace('/work/config/', '') ?? '']).toBe('made-up CA');
  expect(JSON.stringify(pods)).not.toContain('hunter2');
});

it("prefers the template's variables, and keeps a password in them out of the pods", async () => {
  const given = { https_proxy: PROXY, NO_PROXY: 'a.test', HOME: '/work' };
  const { env, pods } = await start({
    proxy: { HTTPS_PROXY: 'http://other.test', NO_PROXY: '.svc' },
    template: { env: Object.entries(given).map(([name, value]) => ({ name, value })) },
  });
  expect(env).toEqual(given);
  expect(JSON.stringify(pods)).not.toContain('hunter2');
});

it("keeps the proxy's password out of a failure's message", async () => {
  const { node, render, pods } = await start({ proxy: { HTTPS_PROXY: PROXY } });
  const log = 'F0102 15:04:05.000000 1 a.go:1] proxyconnect tcp: refused hunter2\n';
  await node.reach(pods[1], 'machine-config-controller', { terminated: { exitCode: 255 } }, log);
  await expect(render.result).rejects.toThrow(/refused \[…\]$/);
});
