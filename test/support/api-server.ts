import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child, type Command, type Wrapper } from './child.ts';
import { createAccount, type Account, type Rule } from './kube-accounts.ts';
import { ignoreStatus, KubeAdmin } from './kube-admin.ts';
import { AUDIT_POLICY, readRequests, type ApiRequest, type RequestFilter } from './kube-audit.ts';
import { writeKubeconfig } from './kube-config.ts';
import { makePki } from './kube-pki.ts';
import { freePort } from './ports.ts';
import { programPath } from './programs.ts';
import { waitUntil } from './wait-until.ts';

/** Pass these to `findPrograms` at the top of a suite that calls `startApiServer`. */
export const API_SERVER_PROGRAMS = ['etcd', 'kube-apiserver', 'openssl'] as const;

/**
 * A real kube-apiserver with RBAC, on its own etcd. No controller runs, so nothing collects
 * garbage, schedules a pod or finishes deleting a namespace.
 */
export interface ApiServer {
  readonly url: string;
  readonly port: number;
  /** The CA of its serving certificate, as PEM. */
  readonly ca: string;
  readonly caFile: string;
  readonly admin: KubeAdmin;
  /** The kube-apiserver process. */
  readonly child: Child;
  /** The path of a kubeconfig with every right. */
  readonly adminKubeconfig: string;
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
  /** Freezes etcd, until the returned function is called. */
  pauseEtcd(): () => void;
  /** Ends both programs and removes their files. */
  stop(): Promise<void>;
}

/** The network that an API server runs on. */
export interface Site {
  address: string;
  /** The folder to keep its files under. */
  dir: string;
  command: Wrapper;
  /** Gives a port on this machine's loopback that leads to a port there. */
  forward(host: string, port: number): Promise<number>;
}

const LOOPBACK = '127.0.0.1';
const THIS_MACHINE: Site = {
  address: LOOPBACK,
  dir: tmpdir(),
  command: (command) => command,
  forward: async (_host, port) => port,
};

/** With less garbage collection, a Go program takes more memory and far less CPU. */
export const GO_ENV = { GOGC: '400' };

export const SERVICE_RANGE = '10.96.0.0/24';
/** Where pods find the API server. */
export const API_SERVICE_ADDRESS = '10.96.0.1';

/** `flags` are added to those of kube-apiserver. */
export async function startApiServer({
  flags = [],
  site = THIS_MACHINE,
}: { flags?: string[]; site?: Site } = {}): Promise<ApiServer> {
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const etcdCommand: Command = [await programPath('etcd'), ...etcdFlags(etcdPort, peerPort)];
  const serverCommand: Command = [
    await programPath('kube-apiserver'),
    ...apiServerFlags(site.address, port, etcdPort),
    ...flags,
  ];

  const dir = await mkdtemp(join(site.dir, 'pilotlight-kube-'));
  await writeFile(join(dir, 'audit-policy.json'), JSON.stringify(AUDIT_POLICY));
  const credentials = await makePki(dir, [LOOPBACK, site.address, API_SERVICE_ADDRESS]);
  const { ca, cert, key } = credentials;
  const url = `https://${site.address}:${port}`;
  const admin = new KubeAdmin(loopback(await site.forward(site.address, port)), credentials);

  // No variable is inherited, which keeps out proxies and the ETCD_ ones that clash with flags.
  const launch = (command: Command) =>
    new Child(command, { cwd: dir, env: GO_ENV, wrapper: site.command });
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
    url,
    port,
    ca,
    caFile: join(dir, 'ca.crt'),
    admin,
    get child() {
      return server;
    },
    adminKubeconfig: await writeKubeconfig(
      dir,
      { server: url, ca, namespace: 'default' },
      { cert, key },
    ),
    async createNamespace({ labels } = {}) {
      const { metadata } = await admin
        .resource('namespaces')
        .create({ metadata: { generateName: 'test-', labels } });
      // Where controllers run, they may have created the account already.
      await admin
        .resource('serviceaccounts', metadata.name)
        .create({ metadata: { name: 'default' } })
        .catch(ignoreStatus(409));
      return metadata.name;
    },
    createAccount: (namespace, rules) => createAccount(admin, namespace, rules),
    kubeconfig: ({ namespace, token }, options) =>
      writeKubeconfig(
        dir,
        { server: options?.port ? loopback(options.port) : url, ca, namespace },
        { token },
      ),
    requests: (filter = {}) => readRequests(join(dir, 'audit.log'), filter),
    kill: (signal) => server.kill(signal),
    pauseEtcd() {
      void etcd.kill('SIGSTOP');
      return () => void etcd.kill('SIGCONT');
    },
    async restart() {
      await server.kill();
      server = launch(serverCommand);
      await untilReady(admin, etcd, server);
    },
    stop,
  };
}

function loopback(port: number, scheme = 'https'): string {
  return `${scheme}://${LOOPBACK}:${port}`;
}

function untilReady(admin: KubeAdmin, etcd: Child, server: Child) {
  const isReady = () =>
    admin.request('GET', '/readyz').then(
      () => true,
      () => false,
    );
  return waitUntil('kube-apiserver', isReady, { etcd, 'kube-apiserver': server });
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

function apiServerFlags(address: string, port: number, etcdPort: number): string[] {
  return [
    `--etcd-servers=${loopback(etcdPort, 'http')}`,
    `--secure-port=${port}`,
    `--bind-address=${address}`,
    `--advertise-address=${address}`,
    // The endpoint reconciler refuses a loopback address.
    `--endpoint-reconciler-type=${address === LOOPBACK ? 'none' : 'lease'}`,
    `--service-cluster-ip-range=${SERVICE_RANGE}`,
    '--tls-cert-file=serving.crt',
    '--tls-private-key-file=serving.key',
    '--client-ca-file=ca.crt',
    '--kubelet-client-certificate=admin.crt',
    '--kubelet-client-key=admin.key',
    '--kubelet-preferred-address-types=InternalIP',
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
