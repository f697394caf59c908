import { parse } from 'yaml';
import { compareText } from '../../../base/compare.ts';
import type { PodSource } from '../../../pools/source.ts';
import { RenderError, renderKey } from '../../../render/renderer.ts';
import { isBefore } from '../release/release.ts';
import { hashBytes, hashData, hashText } from './hashes.ts';
import { type Files, manifest, pullSecretManifest } from './manifests.ts';

export const PULL_SECRET = 'pull-secret';
export const KUBECONFIG = 'bootstrap-kubeconfig';
export const SERVER_CONFIG_MAP = 'machine-config-server';
export const USER_BUNDLE = 'user-ca-bundle';
const HOSTED_BUNDLE = 'trusted-ca-bundle-managed';
/** The CAs that the management cluster trusts. They are in no payload, and so in no render key. */
export const MANAGEMENT_BUNDLE = 'openshift-config-managed-trusted-ca-bundle';
export const CONFIG_MAPS = [SERVER_CONFIG_MAP, USER_BUNDLE, HOSTED_BUNDLE, MANAGEMENT_BUNDLE];

export const BUNDLE_KEY = 'ca-bundle.crt';
const BUNDLE_FILE = 'user-ca-bundle-config.yaml';
const BUNDLE_COPY = `${BUNDLE_FILE} in ConfigMap ${SERVER_CONFIG_MAP}`;
const API_SERVER_FILE = 'cluster-apiserver-config.yaml';
/**
 * The keys that every control plane from 4.14 on writes. The programs accept the lack of some of
 * them, and then render something else.
 */
const REQUIRED_FILES = [
  'root-ca.crt',
  'signer-ca.crt',
  'install-config.yaml',
  'image-config.yaml',
  'cluster-dns-02-config.yaml',
  'cluster-infrastructure-02-config.yaml',
  'cluster-network-02-config.yaml',
  'cluster-proxy-01-config.yaml',
  'master.machineconfigpool.yaml',
  'worker.machineconfigpool.yaml',
];

export type Data = Record<string, string>;
type DataByName = ReadonlyMap<string, Data>;

/** The inputs that all pools of a namespace share, by object name. */
export interface InputObjects {
  /** The values of a Secret are in base64. */
  secrets: DataByName;
  configMaps: DataByName;
  /** The name of the cloud ConfigMap, on a platform that has one. */
  cloudConfig: string | undefined;
  /** The FeatureGate manifest. */
  featureGate: string;
}

/** The shared inputs at one moment, checked to be complete and consistent. */
export interface InputSnapshot {
  digest: string;
  files: Files;
  cloudConfig: string | undefined;
  /** The hashes of the inputs, for comparison with those in a token Secret. */
  hashes: Required<PodSource['hashes']>;
}

export function cloudConfigName(platform: string | undefined): string | undefined {
  if (platform === 'Azure') return 'azure-cloud-config';
  return platform === 'OpenStack' ? 'openstack-cloud-config' : undefined;
}

/** Throws `InputMissing` or `InputPending`. */
export function takeSnapshot(objects: InputObjects): InputSnapshot {
  const { secrets, configMaps, cloudConfig, featureGate } = objects;
  const secret = (name: string, key: string) =>
    requireKeys('Secret', secrets, name, [key])[key] ?? '';
  const configMap = (name: string, keys: string[]) =>
    requireKeys('ConfigMap', configMaps, name, keys);

  const pullSecret = secret(PULL_SECRET, '.dockerconfigjson');
  const kubeconfig = secret(KUBECONFIG, 'kubeconfig');
  const serverConfig = configMap(SERVER_CONFIG_MAP, REQUIRED_FILES);
  const { 'configuration-hash': configuration = '', ...server } = serverConfig;
  const user = configMaps.has(USER_BUNDLE) ? configMap(USER_BUNDLE, [BUNDLE_KEY]) : {};
  const userBundle = user[BUNDLE_KEY] ?? '';
  const cloud = cloudConfig ? configMap(cloudConfig, []) : {};
  checkBundleCopy(configMaps.get(HOSTED_BUNDLE), server[BUNDLE_FILE]);

  const files: Files = new Map();
  const add = (name: string, text: string) => files.set(name, Buffer.from(text));
  for (const [name, text] of Object.entries(server)) if (isReadByPrograms(name)) add(name, text);
  files.set('kubeconfig', Buffer.from(kubeconfig, 'base64'));
  add('pull-secret.yaml', pullSecretManifest(pullSecret));
  add('99_feature-gate.yaml', featureGate);
  if (cloudConfig) {
    add('cloud-config.yaml', manifest('v1', 'ConfigMap', { name: cloudConfig }, { data: cloud }));
  }

  const { [BUNDLE_FILE]: copy = '', ...rest } = server;
  const inputs = [pullSecret, kubeconfig, sorted(rest), withoutMetadata(copy), userBundle];
  return {
    digest: renderKey(JSON.stringify([...inputs, featureGate, cloudConfig, sorted(cloud)])),
    files,
    cloudConfig,
    hashes: {
      pullSecret: hashBytes(Buffer.from(pullSecret, 'base64')),
      trustBundle: hashText(userBundle),
      configuration,
      cloudConfig: hashData(cloud),
    },
  };
}

/**
 * Throws `InputMissing` for a key that only newer control planes write. A pool's release is never
 * newer than its control plane, so it tells which keys must be there.
 */
export function requireInputsOf(version: string, { files }: InputSnapshot): void {
  // The early previews of 4.23 and 5.0 were built before HyperShift wrote this key.
  const isPreview = /^(4\.23|5\.0)\.0-/.test(version);
  if (files.has(API_SERVER_FILE) || isBefore(version, 4, 23) || isPreview) return;
  const message = `ConfigMap ${SERVER_CONFIG_MAP} has no key ${API_SERVER_FILE}`;
  throw new RenderError('InputMissing', `${message}, which OpenShift ${version} needs`);
}

function requireKeys(kind: string, all: DataByName, name: string, keys: string[]): Data {
  const data = all.get(name);
  if (!data) throw new RenderError('InputMissing', `${kind} ${name} does not exist`);
  const absent = keys.filter((key) => data[key] === undefined);
  if (absent.length === 0) return data;
  throw new RenderError('InputMissing', `${kind} ${name} has no key ${absent.join(', ')}`);
}

function isReadByPrograms(key: string): boolean {
  const isPool = key.endsWith('.machineconfigpool.yaml');
  return isPool || [...REQUIRED_FILES, API_SERVER_FILE, BUNDLE_FILE].includes(key);
}

/** The hosted cluster's trust bundle reaches a payload through a copy, which can lag behind it. */
function checkBundleCopy(managed: Data | undefined, copy = ''): void {
  if (!managed || Object.keys(managed).length === 0) return;
  if ((managed[BUNDLE_KEY] ?? '') === bundleIn(copy)) return;
  const original = `the ${BUNDLE_KEY} of ConfigMap ${HOSTED_BUNDLE}`;
  throw new RenderError('InputPending', `${BUNDLE_COPY} does not yet hold ${original}`);
}

function bundleIn(configMap: string): unknown {
  try {
    const parsed = parse(configMap, { logLevel: 'error' }) as { data?: Data } | null;
    return parsed?.data?.[BUNDLE_KEY] ?? '';
  } catch {
    throw new RenderError('InvalidConfig', `${BUNDLE_COPY} is not YAML`);
  }
}

/** Drops the metadata from HyperShift's copy of a ConfigMap, since it changes with every write. */
function withoutMetadata(copy: string): unknown {
  try {
    return { ...(parse(copy, { logLevel: 'error' }) as object), metadata: undefined };
  } catch {
    return copy;
  }
}

function sorted(data: Data): [string, string][] {
  return Object.entries(data).sort(([a], [b]) => compareText(a, b));
}
