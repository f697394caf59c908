import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { delimiter, join } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { messageOf, PilotlightError } from '../base/errors.ts';

export interface ConfigSources {
  /** The value of `KUBECONFIG`: one path, or a list in which earlier files win. */
  kubeconfig?: string;
  env: Record<string, string | undefined>;
}

/**
 * Takes `KUBECONFIG`, else the pod's service account, else `~/.kube/config`. The library's own
 * search is not used, because it ends at whatever listens on localhost:8080.
 */
export async function loadKubeConfig({
  env,
  kubeconfig = env.KUBECONFIG,
}: ConfigSources): Promise<{ config: KubeConfig; server: URL }> {
  // The library's main entry takes most of a second and 70 MiB to load.
  const { KubeConfig } = await import('@kubernetes/client-node/dist/config.js');
  const config = new KubeConfig();
  const homeFile = env.HOME && join(env.HOME, '.kube', 'config');

  if (kubeconfig) {
    const paths = kubeconfig.split(delimiter).filter((path) => existsSync(path));
    if (paths.length === 0) throw badConfig(`KUBECONFIG names no file that exists: ${kubeconfig}`);
    const files = paths.map((path) => loadFile(new KubeConfig(), path));
    config.loadFromOptions({
      clusters: files.flatMap((file) => file.clusters),
      users: files.flatMap((file) => file.users),
      contexts: files.flatMap((file) => file.contexts),
      currentContext: files.find((file) => file.currentContext)?.currentContext ?? '',
    });
  } else if (env.KUBERNETES_SERVICE_HOST) {
    const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = env;
    const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    config.loadFromCluster();
    config.clusters = config.clusters.map((cluster) => ({ ...cluster, server }));
  } else if (homeFile && existsSync(homeFile)) {
    loadFile(config, homeFile);
  } else {
    throw badConfig(
      'no Kubernetes cluster to use: KUBECONFIG is not set, this is not a pod, and there is no ~/.kube/config',
    );
  }
  return { config, server: serverOf(config) };
}

function loadFile(config: KubeConfig, path: string): KubeConfig {
  try {
    config.loadFromFile(path);
    return config;
  } catch (error) {
    // After its first line, a YAML error quotes the file, credentials and all.
    throw badConfig(`cannot read the kubeconfig ${path}: ${messageOf(error).split('\n')[0] ?? ''}`);
  }
}

function serverOf(config: KubeConfig): URL {
  const cluster = config.getCurrentCluster();
  if (!cluster) throw badConfig('the kubeconfig has no current context that names a cluster');
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw badConfig(`the server of cluster ${cluster.name} in the kubeconfig is not an HTTPS URL`);
  }
  return new URL(cluster.server);
}

function badConfig(message: string): PilotlightError {
  return new PilotlightError('BadSetting', message);
}
