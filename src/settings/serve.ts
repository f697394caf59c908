import { PilotlightError } from '../base/errors.ts';
import { parseOverrides } from '../renderers/pod/release/image-names.ts';
import { flagName, type Flags, grouped, type Values } from './flags.ts';
import { INCLUDE_ROOT_FLAG } from './include-root.ts';
import {
  address,
  baseUrl,
  count,
  duration,
  list,
  networks,
  namespaceName,
  oneOf,
  size,
  text,
  toggle,
} from './values.ts';

const DAY_MS = 86_400_000;

export const SERVE_FLAGS = {
  ...grouped('Store', {
    pools: { value: 'DIR', help: 'Serve each subfolder of DIR as a pool', parse: text },
    machines: {
      value: 'FILE',
      help: 'The inventory of machines, in CSV or YAML; by default machines.csv or machines.yaml in --pools',
      parse: text,
    },
    ...INCLUDE_ROOT_FLAG,
    stateDir: {
      value: 'DIR',
      help: 'Where tokens, payloads and the generated CA are kept',
      default: './state',
      parse: text,
    },
    namespace: {
      value: 'NAME',
      help: 'Serve the token Secrets of this Kubernetes namespace; by default the one in MY_NAMESPACE',
      parse: namespaceName,
    },
    leaseDuration: {
      value: 'DURATION',
      help: 'How long renders pause after the leader crashes; a longer Lease takes fewer API requests',
      default: '15s',
      parse: duration({ minMs: 15_000, maxMs: 3_600_000 }),
    },
    watchTimeout: {
      value: 'DURATION',
      help: 'How long each Kubernetes watch lasts before it is renewed',
      default: '20s',
      parse: duration({ minMs: 5000, maxMs: 300_000 }),
    },
    namespaceSelector: {
      value: 'LABELS',
      help: 'Also serve the IgnitionPools of the namespaces that this label selector matches',
      parse: text,
    },
    ownSecrets: {
      value: 'NAME,…',
      help: "Further Secrets in the server's namespace that no IgnitionPool may include",
      parse: list,
    },
    inPlacePayload: {
      value: 'ENCODING',
      help: "How HyperShift's in-place upgrader takes the payload: plain, gzip, or auto to go by the control plane's release",
      default: 'auto',
      parse: oneOf(['auto', 'plain', 'gzip']),
    },
  }),
  ...grouped('Listeners', {
    publicUrl: {
      value: 'URL',
      help: 'The URL at which nodes reach this server, for user data; by default loopback',
      parse: baseUrl,
    },
    addr: {
      value: 'HOST:PORT',
      help: 'Where to listen for nodes',
      default: '0.0.0.0:9090',
      parse: address,
    },
    adminAddr: {
      value: 'HOST:PORT',
      help: 'Where the admin API and the status page are served; with TLS unless on loopback',
      default: '127.0.0.1:9091',
      parse: address,
    },
    metricsAddr: {
      value: 'HOST:PORT',
      help: 'Where /metrics is served, without TLS',
      default: '127.0.0.1:8080',
      parse: address,
    },
    bootAddr: {
      value: 'HOST:PORT',
      help: 'Where to serve network boot, without TLS; off by default',
      parse: address,
    },
    bootUrl: {
      value: 'URL',
      help: 'The URL at which machines reach --boot-addr; by default the host that each one asked',
      parse: baseUrl,
    },
    peerHost: {
      value: 'HOST',
      help: "Where other replicas reach this one's admin listener; by default its own address",
      parse: text,
    },
    maxConnections: {
      value: 'N',
      help: 'The most node connections to keep open; by default 10000, or fewer if memory or the open file limit is low',
      parse: count(),
    },
    trustProxy: {
      value: 'CIDR,…',
      valueIsOptional: true,
      help: 'Trust X-Forwarded-For from these addresses; with no value, from any direct peer',
      default: 'false',
      parse: networks,
    },
  }),
  ...grouped('TLS', {
    certHosts: {
      value: 'HOST,…',
      help: 'Extra host names for the generated certificate',
      parse: list,
    },
    certFile: {
      value: 'FILE',
      help: 'The serving certificate, in place of a generated one; reloaded on change',
      parse: text,
    },
    keyFile: { value: 'FILE', help: 'The key of --cert-file', parse: text },
    caFile: { value: 'FILE', help: 'The CA that user data tells nodes to trust', parse: text },
    noTls: toggle('Serve plain HTTP, behind a proxy that terminates TLS'),
  }),
  ...grouped('Tokens and logins', {
    unknownToken: {
      value: 'refuse|retry',
      help: 'How to answer an invalid token: refuse sends 401, and retry sends 511 so that the node keeps trying',
      default: 'refuse',
      parse: oneOf(['refuse', 'retry']),
    },
    rotateEvery: {
      value: 'DURATION',
      help: "Rotate every pool's token this often; 0 is never. By default only the tokens of NodePools rotate, every 5h30m",
      parse: duration(),
    },
    adminTokenFile: {
      value: 'FILE',
      help: 'The admin token, in place of the generated one; reloaded on change',
      parse: text,
    },
    rbacLogin: toggle(
      'Also accept Kubernetes identities at the admin API, by TokenReview and RBAC',
    ),
  }),
  ...grouped('Payloads', {
    hold: {
      value: 'DURATION',
      help: 'How long an Ignition request waits for a payload before it gets a 503',
      default: '8s',
      parse: duration({ maxMs: 600_000 }),
    },
    renderTimeout: {
      value: 'DURATION',
      help: 'The deadline of one render attempt',
      default: '5m',
      parse: duration({ minMs: 1, maxMs: DAY_MS }),
    },
    renderConcurrency: {
      value: 'N',
      help: 'How many url and pod renders run at once',
      default: '4',
      parse: count(256),
    },
    keepRevisions: {
      value: 'N',
      help: 'How many revisions of each pool are kept, for diffs and rollbacks',
      default: '10',
      parse: count(100),
    },
    cacheSize: {
      value: 'SIZE',
      help: 'Memory for payloads that are ready to send',
      default: '256MiB',
      parse: size,
    },
  }),
  ...grouped('Pod renderer', {
    platform: {
      value: 'NAME',
      help: "The cluster's platform; with Azure or OpenStack, pod renders include its cloud config",
      parse: String,
    },
    registryOverrides: {
      value: 'SOURCE=MIRROR,…',
      help: 'Pull the images of pod renders from these mirrors; a lone = means none',
      parse: parseOverrides,
    },
    featureGateManifest: {
      value: 'FILE',
      help: "The FeatureGate for pod renders, in place of the HostedControlPlane's; reloaded on change",
      parse: String,
    },
    podTemplate: {
      value: 'FILE',
      help: 'Additions to every render pod, such as labels, tolerations, resources, env and volumes',
      parse: text,
    },
    workDir: {
      value: 'DIR',
      help: "Unused; accepted because HyperShift's server takes it",
      parse: String,
    },
  }),
  ...grouped('Process', {
    logLevel: {
      value: 'LEVEL',
      help: 'One of debug, info, warn, error and silent',
      default: 'info',
      parse: oneOf(['debug', 'info', 'warn', 'error', 'silent']),
    },
    welcome: toggle('Print a first command to try, token included, on standard error'),
    shutdownDelay: {
      value: 'DURATION',
      help: 'How long to keep accepting connections after a stop signal, so that a load balancer notices',
      default: '0s',
      parse: duration({ maxMs: DAY_MS }),
    },
    shutdownTimeout: {
      value: 'DURATION',
      help: 'How long downloads may take to finish after --shutdown-delay',
      default: '20s',
      parse: duration({ maxMs: DAY_MS }),
    },
  }),
} satisfies Flags;

export type Settings = Values<typeof SERVE_FLAGS>;

/** Throws if settings that are each valid conflict with one another. */
export function checkSettings(settings: Settings): void {
  const refuse = (name: keyof Settings, why: string): never => {
    throw new PilotlightError('BadSetting', `${flagName(name)}: ${why}`);
  };
  const { certFile, keyFile, caFile, noTls, publicUrl, bootUrl, rotateEvery } = settings;
  if (settings.pools && settings.namespace) refuse('namespace', 'cannot go with --pools');
  if (settings.pools && settings.rbacLogin) refuse('rbacLogin', 'cannot go with --pools');
  if (settings.pools && settings.namespaceSelector)
    refuse('namespaceSelector', 'cannot go with --pools');
  if (settings.includeRoot && !settings.pools) refuse('includeRoot', 'needs --pools');
  if (settings.welcome && !settings.pools) refuse('welcome', 'needs --pools');
  if (bootUrl && !settings.bootAddr) refuse('bootUrl', 'needs --boot-addr');
  if (bootUrl && !/^[\w./~%-]*(?<!\.ipxe)$/.test(bootUrl.pathname)) {
    refuse('bootUrl', 'expected a URL such as http://192.0.2.1:9092, without /boot.ipxe');
  }
  if (certFile && !keyFile) refuse('certFile', 'needs --key-file');
  if (keyFile && !certFile) refuse('keyFile', 'needs --cert-file');
  if (certFile && noTls) refuse('noTls', 'cannot go with --cert-file');
  if (rotateEvery && rotateEvery < 1000) refuse('rotateEvery', 'expected 0, or at least 1s');
  if (caFile && !certFile && !noTls && !publicUrl) {
    refuse('caFile', 'needs --cert-file, or the --public-url of a proxy that ends TLS');
  }
  if (publicUrl && /\/ignition(\.gz)?\/?$/.test(publicUrl.pathname)) {
    refuse('publicUrl', 'leave out /ignition, which user data adds');
  }
}

/** The files that hold the server's own secrets, which no pool may read. */
export function secretFiles({ keyFile, adminTokenFile }: Settings): string[] {
  return [keyFile, adminTokenFile].flatMap((path) => path ?? []);
}
