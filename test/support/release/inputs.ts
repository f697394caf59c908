import { stringify } from 'yaml';
import type { KubeAdmin } from '../kube-admin.ts';

/** With the hashes that `nodePoolSecret` carries by default. */
const EMPTY_PULL_SECRET = '{"auths":{}}';
const CONFIGURATION_HASH = '77074ba4';

export const KUBECONFIG = 'kind: Config\nusers: [{ name: made-up-bootstrapper }]\n';

const setting = (kind: string, spec: object = {}) =>
  stringify({ apiVersion: 'config.openshift.io/v1', kind, metadata: { name: 'cluster' }, spec });

/** Both of a hosted cluster's pools select the role `worker`. */
const pool = (name: string) =>
  stringify({
    apiVersion: 'machineconfiguration.openshift.io/v1',
    kind: 'MachineConfigPool',
    metadata: { name },
    spec: {
      machineConfigSelector: {
        matchLabels: { 'machineconfiguration.openshift.io/role': 'worker' },
      },
    },
  });

/** The key `cluster-dns-02-config.yaml`. */
export const dnsSetting = (baseDomain: string) => setting('DNS', { baseDomain });

/** The key `user-ca-bundle-config.yaml`. */
export const trustSetting = (bundle: string) =>
  stringify({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'trusted-ca-bundle-managed' },
    data: { 'ca-bundle.crt': bundle },
  });

/** The data of the ConfigMap `machine-config-server`. */
export const CLUSTER_SETTINGS = {
  'configuration-hash': CONFIGURATION_HASH,
  'root-ca.crt': 'made-up root CA\n',
  'signer-ca.crt': 'made-up signer CA\n',
  'cluster-dns-02-config.yaml': dnsSetting('harbour.example.test'),
  'cluster-infrastructure-02-config.yaml': setting('Infrastructure'),
  'cluster-network-02-config.yaml': setting('Network'),
  'cluster-proxy-01-config.yaml': setting('Proxy'),
  'cluster-apiserver-config.yaml': setting('APIServer'),
  'image-config.yaml': setting('Image'),
  'install-config.yaml': stringify({ apiVersion: 'v1', platform: { none: {} } }),
  'master.machineconfigpool.yaml': pool('master'),
  'worker.machineconfigpool.yaml': pool('worker'),
};

export const kubeconfigSecret = () => ({
  metadata: { name: 'bootstrap-kubeconfig' },
  stringData: { kubeconfig: KUBECONFIG },
});

/** Fills a namespace with made-up versions of what a hosted control plane gives a render. */
export async function createInputs(
  admin: KubeAdmin,
  namespace: string,
  pullSecret = EMPTY_PULL_SECRET,
): Promise<void> {
  const secrets = admin.resource('secrets', namespace);
  await secrets.create(kubeconfigSecret());
  await secrets.create({
    metadata: { name: 'pull-secret' },
    type: 'kubernetes.io/dockerconfigjson',
    stringData: { '.dockerconfigjson': pullSecret },
  });
  await admin
    .resource('configmaps', namespace)
    .create({ metadata: { name: 'machine-config-server' }, data: CLUSTER_SETTINGS });
}

/** HyperShift's hash of a text: 32-bit FNV-1a. */
export function textHash(text: string): string {
  const hash = Buffer.from(text).reduce((sum, byte) => Math.imul(sum ^ byte, 16777619), 0x811c9dc5);
  return (hash >>> 0).toString(16).padStart(8, '0');
}

/** For `pull-secret-hash`, which is taken over the bytes as Go prints them. */
export const pullSecretHash = (text: string) => textHash(`[${Buffer.from(text).join(' ')}]`);

/** A patch that leaves the ConfigMap `machine-config-server` as 4.14 to 4.22 write it. */
export const BEFORE_4_23 = { data: { 'cluster-apiserver-config.yaml': null } };
