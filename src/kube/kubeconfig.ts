import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { delimiter, dirname, join, resolve } from 'node:path';
import type { Cluster, KubeConfig, User } from '@kubernetes/client-node';
// The library parses with js-yaml too, so both see the same entries.
import { load } from 'js-yaml';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { CredentialPlugin, execSchema } from './credential-plugin.ts';
import { checkedProxy, proxyFromEnvironment } from './proxy.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

export interface ConfigSources {
  /** The value of `KUBECONFIG`: one path, or a list in which earlier files win. */
  kubeconfig?: string;
  env: Record<string, string | undefined>;
}

/** How to reach one cluster and log in to it. */
export interface ClusterAccess {
  server: URL;
  /** Holds the one cluster and its user, without the two kinds of login below. */
  config: KubeConfig;
  tokenFile?: string;
  plugin?: CredentialPlugin;
}

/** The library's entries, with the fields that it does not read. */
type ClusterEntry = Cluster & { execConfig?: unknown };
type UserEntry = User & { tokenFile?: string; folder?: string };

interface Entries {
  clusters: ClusterEntry[];
  users: UserEntry[];
  contexts: KubeConfig['contexts'];
  currentContext: string;
}

interface RawFile {
  clusters?: { cluster: { extensions?: { name: string; extension: unknown }[] } }[];
  users?: { user?: { tokenFile?: string } }[];
}

/**
 * Takes `KUBECONFIG`, else the pod's service account, else `~/.kube/config`. The library's own
 * search is not used, because it ends at whatever listens on localhost:8080.
 */
export async function loadKubeConfig({
  env,
  kubeconfig = env.KUBECONFIG,
}: ConfigSources): Promise<ClusterAccess> {
  // The library's main entry takes most of a second and 70 MiB to load.
  const { KubeConfig } = await import('@kubernetes/client-node/dist/config.js');
  const config = new KubeConfig();

  if (!kubeconfig && env.KUBERNETES_SERVICE_HOST) {
    const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = env;
    const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
    const caFile = join(SERVICE_ACCOUNT, 'ca.crt');
    const name = 'in-cluster';
    config.loadFromClusterAndUser({ name, server, caFile, skipTLSVerify: false }, { name });
    return {
      server: serverOf({ name, server }),
      config,
      tokenFile: join(SERVICE_ACCOUNT, 'token'),
    };
  }

  const paths = kubeconfigPaths(kubeconfig, env.HOME);
  const files = paths.map((path) => loadFile(new KubeConfig(), path));
  config.loadFromOptions({
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
    currentContext: files.find((file) => file.currentContext)?.currentContext ?? '',
  });
  return currentAccess(config, env);
}

function kubeconfigPaths(kubeconfig: string | undefined, home: string | undefined): string[] {
  const named = kubeconfig ? kubeconfig.split(delimiter) : [home && join(home, '.kube', 'config')];
  const paths = named.filter((path): path is string => path !== undefined && existsSync(path));
  if (paths.length > 0) return paths;
  throw badConfig(
    kubeconfig
      ? `KUBECONFIG names no file that exists: ${kubeconfig}`
      : 'no Kubernetes cluster to use: KUBECONFIG is not set, this is not a pod, and there is no ~/.kube/config',
  );
}

function loadFile(config: KubeConfig, path: string): Entries {
  try {
    config.loadFromFile(path);
    const raw = load(readFileSync(path, 'utf8')) as RawFile;
    const folder = dirname(resolve(path));
    const users = config.users.map((user, index) => {
      const tokenFile = raw.users?.[index]?.user?.tokenFile;
      return { ...user, folder, tokenFile: tokenFile ? resolve(folder, tokenFile) : undefined };
    });
    const clusters = config.clusters.map((cluster, index) => {
      const extensions = raw.clusters?.[index]?.cluster.extensions;
      const execConfig = extensions?.find(({ name }) => name === EXEC_EXTENSION)?.extension;
      return { ...cluster, execConfig };
    });
    return { clusters, users, contexts: config.contexts, currentContext: config.currentContext };
  } catch (error) {
    // After its first line, a YAML error quotes the file, credentials and all.
    throw badConfig(`cannot read the kubeconfig ${path}: ${messageOf(error).split('\n')[0] ?? ''}`);
  }
}

/** Reduces `config` to its current context. */
function currentAccess(config: KubeConfig, env: ConfigSources['env']): ClusterAccess {
  const cluster: ClusterEntry | null = config.getCurrentCluster();
  if (!cluster) throw badConfig('the kubeconfig has no current context that names a cluster');
  const server = serverOf(cluster);
  const proxyUrl = cluster.proxyUrl
    ? checkedProxy(cluster.proxyUrl, `the proxy-url of cluster ${cluster.name} in the kubeconfig`)
    : proxyFromEnvironment(server, env);

  // Credentials cross plain HTTP only if the kubeconfig says that the cluster is insecure.
  const plain = server.protocol === 'http:';
  const current = plain && !cluster.skipTLSVerify ? null : config.getCurrentUser();
  const user: UserEntry = current ?? { name: 'anonymous' };
  const { tokenFile, token } = user;
  if (tokenFile && !token && !existsSync(tokenFile)) {
    throw badConfig(`the tokenFile of user ${user.name} does not exist: ${tokenFile}`);
  }
  // The library refuses plain HTTP without `skipTLSVerify`.
  const skipTLSVerify = plain || cluster.skipTLSVerify;
  config.loadFromClusterAndUser({ ...cluster, proxyUrl, skipTLSVerify }, { ...user, exec: null });
  const plugin = user.exec && !token && !tokenFile ? pluginOf(user, cluster) : undefined;
  return { server, config, tokenFile, plugin };
}

function pluginOf(user: UserEntry, cluster: ClusterEntry): CredentialPlugin {
  const { data: exec, error } = execSchema.safeParse(user.exec);
  if (!exec) {
    const field = ['exec', ...(error.issues[0]?.path ?? [])].join('.');
    throw badConfig(`${field} of user ${user.name} in the kubeconfig is missing or not valid`);
  }
  const beside = resolve(user.folder ?? '', exec.command);
  const command = exec.command.includes('/') && existsSync(beside) ? beside : exec.command;
  if (!exec.provideClusterInfo) return new CredentialPlugin({ ...exec, command }, undefined);
  const { server, tlsServerName, skipTLSVerify, caData, caFile, proxyUrl, execConfig } = cluster;
  const info = {
    server,
    'tls-server-name': tlsServerName,
    'insecure-skip-tls-verify': skipTLSVerify,
    'certificate-authority-data': caFile ? readFileSync(caFile, 'base64') : caData,
    'proxy-url': proxyUrl,
    config: execConfig,
  };
  return new CredentialPlugin({ ...exec, command }, info);
}

function serverOf({ name, server }: Pick<Cluster, 'name' | 'server'>): URL {
  if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw badConfig(`the server of cluster ${name} in the kubeconfig is not an HTTPS URL`);
  }
  return new URL(server);
}

function badConfig(message: string): PilotlightError {
  return new PilotlightError('BadSetting', message);
}
