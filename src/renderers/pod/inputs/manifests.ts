import { stringify } from 'yaml';
import type { PodSource } from '../../../pools/source.ts';

/** The content of a pod's input files, by file name. */
export type Files = Map<string, Uint8Array>;

export function featureGateManifest(spec: object = {}): string {
  return manifest('config.openshift.io/v1', 'FeatureGate', { name: 'cluster' }, { spec });
}

/** The files that come from one pool's token Secret. */
export function poolFiles({ config, osStream }: PodSource): Files {
  const files: Files = new Map([['custom.yaml', config]]);
  if (!osStream) return files;
  const apiVersion = 'machineconfiguration.openshift.io/v1';
  const spec = { defaultStream: osStream };
  const stream = manifest(apiVersion, 'OSImageStream', { name: 'cluster' }, { spec });
  return files.set('99_osimagestream.yaml', Buffer.from(stream));
}

export function pullSecretManifest(base64: string): string {
  const body = { type: 'kubernetes.io/dockerconfigjson', data: { '.dockerconfigjson': base64 } };
  return manifest('v1', 'Secret', { name: 'pull-secret', namespace: 'default' }, body);
}

/** Writes a Kubernetes object in YAML 1.1, which the programs read and which quotes more words. */
export function manifest(apiVersion: string, kind: string, metadata: object, body: object): string {
  const options = { version: '1.1', lineWidth: 0, sortMapEntries: true } as const;
  return stringify({ apiVersion, kind, metadata, ...body }, options);
}
