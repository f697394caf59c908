import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { describe, expect, it, onTestFinished } from 'vitest';
import { loadKubeConfig } from '../../src/kube/kubeconfig.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { clientOf, kubeconfigText } from './scripted-server.ts';

describe('a proxy that never answers CONNECT', () => {
  it('holds no call past its deadline, and keeps no socket', async () => {
    const tunnels: Duplex[] = [];
    const proxy = createServer().on('connect', (_request, socket) => tunnels.push(socket.resume()));
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => {
      proxy.close();
      for (const socket of tunnels) socket.destroy();
    });
    const address = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    const cluster = { 'proxy-url': `http://${address}` };
    const { secrets } = await clientOf(kubeconfigText(`https://${address}`, undefined, cluster));

    await expect(secrets.get('a', { timeoutMs: 1000 })).rejects.toMatchObject({
      reason: 'Timeout',
    });
    await expect.poll(() => tunnels.map((socket) => socket.readableEnded)).toEqual([true]);
  }, 10_000);
});

describe('the proxy variables', () => {
  const PROXY = 'http://proxy.test:3128';
  const SET = { HTTPS_PROXY: PROXY };
  const POD = { ...SET, KUBERNETES_SERVICE_HOST: '172.30.0.1' };

  async function proxyOf(server: string | undefined, env: Record<string, string>, cluster = {}) {
    const dir = writeFiles(scratchDir(), { config: kubeconfigText(server ?? '', {}, cluster) });
    const { config } = await loadKubeConfig({ kubeconfig: server && join(dir, 'config'), env });
    return config.getCurrentCluster()?.proxyUrl;
  }

  it.each<[string | undefined, Record<string, string>, string | undefined]>([
    ['https://api.test', SET, PROXY],
    ['https://api.test', { https_proxy: 'proxy.test:3128' }, PROXY],
    ['https://api.test', POD, PROXY],
    ['http://api.test', { HTTP_PROXY: PROXY }, PROXY],
    ['https://api.test', { HTTP_PROXY: PROXY }, undefined],
    ['https://api.test', { ...SET, NO_PROXY: 'other, .test' }, undefined],
    ['https://10.1.2.3:6443', { ...SET, no_proxy: '10.0.0.0/8' }, undefined],
    ['https://localhost:6443', SET, undefined],
    ['https://172.30.0.1', POD, undefined],
    ['https://kubernetes.default.svc', POD, undefined],
    [undefined, POD, undefined],
  ])('for the kubeconfig server %s, %o give %s', async (server, env, proxy) => {
    expect(await proxyOf(server, env)).toBe(proxy);
  });

  it('yield to proxy-url', async () => {
    const own = 'socks5://own.test:1080';
    expect(await proxyOf('https://api.test', SET, { 'proxy-url': own })).toBe(own);
  });

  it('are refused without being quoted', async () => {
    await expect(proxyOf('https://api.test', { HTTPS_PROXY: 'ftp://a:hunter2@b' })).rejects.toThrow(
      /^HTTPS_PROXY is not an http, https or socks5 URL$/,
    );
  });
});
