import { delimiter, join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { connect } from '../../src/kube/client.ts';
import { loadKubeConfig } from '../../src/kube/kubeconfig.ts';
import { captureLog } from '../support/log.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { kubeconfigText } from './scripted-server.ts';

describe('finding the cluster', () => {
  const files = () =>
    writeFiles(scratchDir(), {
      first: kubeconfigText('https://first.test'),
      second: kubeconfigText('https://second.test'),
      '.kube/config': kubeconfigText('https://home.test'),
    });
  const hostOf = async (env: Record<string, string>) => (await loadKubeConfig({ env })).server.host;

  it('prefers KUBECONFIG, then the pod, then the home folder', async () => {
    const home = { HOME: files() };
    const pod = { ...home, KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '6443' };
    expect(await hostOf({ ...pod, KUBECONFIG: join(home.HOME, 'first') })).toBe('first.test');
    expect(await hostOf(pod)).toBe('[::1]:6443');
    expect(await hostOf(home)).toBe('home.test');
  });

  it('lets the first file of a list win, and skips those that are absent', async () => {
    const dir = files();
    const list = ['absent', 'second', 'first'].map((name) => join(dir, name)).join(delimiter);
    expect(await hostOf({ KUBECONFIG: list })).toBe('second.test');
  });

  it('refuses a list of namespaces', async () => {
    await expect(connect({ env: {}, namespace: 'a,b', log: captureLog().log })).rejects.toThrow(
      'MY_NAMESPACE: expected the name of one namespace',
    );
  });

  it('says so when there is none, rather than guess', async () => {
    await expect(hostOf({ HOME: scratchDir() })).rejects.toMatchObject({
      code: 'BadSetting',
      message: expect.stringContaining('no Kubernetes cluster to use'),
    });
    await expect(hostOf({ HOME: files(), KUBECONFIG: join(files(), 'absent') })).rejects.toThrow(
      'names no file that exists',
    );
  });

  it.each([
    ['broken YAML', 'users:\n- user: {token: hunter2\n  ]', 'cannot read the kubeconfig'],
    ['no context', 'clusters: []', 'no current context'],
    ['a server that is no URL', kubeconfigText('cluster.test:6443'), 'not an HTTPS URL'],
  ])('refuses %s without quoting the file', async (_title, config, cause) => {
    const dir = writeFiles(scratchDir(), { config });
    const error = await hostOf({ KUBECONFIG: join(dir, 'config') }).catch((error) => error);
    expect(error).toMatchObject({ code: 'BadSetting', message: expect.stringContaining(cause) });
    expect(error.message).not.toContain('hunter2');
  });
});
