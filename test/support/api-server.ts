import { randomUUID } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child, type Command } from './child.ts';
import { createAccount, type Account, type Rule } from './kube-accounts.ts';
import { KubeAdmin } from './kube-admin.ts';
import { AUDIT_POLICY, readRequests, type ApiRequest, type RequestFilter } from './kube-audit.ts';
import { makePki } from './kube-pki.ts';
import { freePort } from './ports.ts';
import { programPath } from './programs.ts';
import { waitUntil } from './wait-until.ts';

/** For `findPrograms`, at the top of a suite that calls `startApiServer`. */
export const API_SERVER_PROGRAMS = ['etcd', 'kube-apiserver', 'openssl'] as const;

/**
 * A real kube-apiserver with RBAC, on its own etcd. No controller runs, so nothing collects
 * garbage, schedules a pod or finishes deleting a namespace.
 */
export interface ApiServer {
  readonly url: string;
  readonly port: number;
  /** The PEM of the CA that it serves under. */
  readonly ca: string;
  readonly admin: KubeAdmin;
  /** Makes a namespace that admits pods, and gives its name. */
  createNamespace(options?: { labels?: Record<string, string> }): Promise<string>;
  /** Makes a ServiceAccount bound to a Role of these rules. */
  createAccount(namespace: string, rules: Rule[]): Promise<Account>;
  /** Writes a kubeconfig and gives its path. `port` is that of a relay to go through. */
  kubeconfig(account: Account, options?: { port?: number }): Promise<string>;
  /** The requests received so far, allowed or not, oldest first and across restarts. */
  requests(filter?: RequestFilter): Promise<ApiRequest[]>;
  /** Ends kube-apiserver, by default as a crash. etcd stays up. */
  kill(signal?: NodeJS.Signals): Promise<void>;
  /** Kills kube-apiserver if it runs, and brings it back with the same data and port. */
  restart(): Promise<void>;
  /** Ends both programs and removes their files. */
  stop(): Promise<void>;
}

/** `flags` are added to those of kube-apiserver. */
export async function startApiServer({
  flags = [],
}: { flags?: string[] } = {}): Promise<ApiServer> {
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const etcdCommand: Command = [await programPath('etcd'), ...etcdFlags(etcdPort, peerPort)];
  const serverCommand: Command = [
    await programPath('kube-apiserver'),
    ...apiServerFlags(port, etcdPort),
    ...flags,
  ];

  const dir = await mkdtemp(join(tmpdir(), 'pilotlight-kube-'));
  await writeFile(join(dir, 'audit-policy.json'), JSON.stringify(AUDIT_POLICY));
  const credentials = await makePki(dir);
  const admin = new KubeAdmin(loopback(port), credentials);

  // An empty environment keeps out proxies, and the ETCD_ variables that clash with flags.
  const launch = (command: Command) => new Child(command, { cwd: dir, env: {} });
  const etcd = launch(etcdCommand);
  let server = launch(serverCommand);

  async function stop() {
    await Promise.all([server.kill(), etcd.kill(), admin.close()]);
    await rm(dir, { recursive: true, force: true });
  }

  try {
    await untilReady(admin, etcd, server);
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    url: loopback(port),
    port,
    ca: credentials.ca,
    admin,
    async createNamespace({ labels } = {}) {
      const { metadata } = await admin
        .resource('namespaces')
        .create({ metadata: { generateName: 'test-', labels } });
      await admin
        .resource('serviceaccounts', metadata.name)
        .create({ metadata: { name: 'default' } });
      return metadata.name;
    },
    createAccount: (namespace, rules) => createAccount(admin, namespace, rules),
    async kubeconfig(account, options) {
      const path = join(dir, `kubeconfig-${randomUUID()}`);
      const config = kubeconfigFor(account, loopback(options?.port ?? port), credentials.ca);
      await writeFile(path, JSON.stringify(config));
      return path;
    },
    requests: (filter = {}) => readRequests(join(dir, 'audit.log'), filter),
    kill: (signal) => server.kill(signal),
    async restart() {
      await server.kill();
      server = launch(serverCommand);
      await untilReady(admin, etcd, server);
    },
    stop,
  };
}

function loopback(port: number, scheme = 'https'): string {
  return `${scheme}://127.0.0.1:${port}`;
}

async function untilReady(admin: KubeAdmin, etcd: Child, server: Child) {
  const lastLines = (child: Child) => child.output.split('\n').slice(-10).join('\n');
  try {
    await waitUntil('/readyz', async () => {
      if (!etcd.running || !server.running) throw new Error('it or its etcd has exited');
      return admin.request('GET', '/readyz').then(
        () => true,
        () => false,
      );
    });
  } catch (cause) {
    throw new Error(
      `kube-apiserver did not become ready\n${lastLines(server)}\netcd:\n${lastLines(etcd)}`,
      { cause },
    );
  }
}

function etcdFlags(port: number, peerPort: number): string[] {
  const [clientUrl, peerUrl] = [loopback(port, 'http'), loopback(peerPort, 'http')];
  return [
    '--data-dir=etcd',
    '--unsafe-no-fsync',
    '--logger=zap',
    '--log-level=warn',
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
  ];
}

function apiServerFlags(port: number, etcdPort: number): string[] {
  return [
    `--etcd-servers=${loopback(etcdPort, 'http')}`,
    `--secure-port=${port}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    // The endpoint reconciler refuses a loopback address.
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=10.96.0.0/24',
    '--tls-cert-file=serving.crt',
    '--tls-private-key-file=serving.key',
    '--client-ca-file=ca.crt',
    '--authorization-mode=RBAC',
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-account-key-file=tokens.key',
    '--service-account-signing-key-file=tokens.key',
    // OpenShift turns this on, and it changes which rights an owner reference needs.
    '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
    '--audit-policy-file=audit-policy.json',
    '--audit-log-path=audit.log',
    '--shutdown-watch-termination-grace-period=1s',
    '--profiling=false',
  ];
}

function kubeconfigFor({ namespace, token }: Account, server: string, ca: string): object {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace } }],
    clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name: 'test', user: { token } }],
  };
}
