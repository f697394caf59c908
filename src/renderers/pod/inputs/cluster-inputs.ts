import { readFile } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { pause } from '../../../base/wait.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { Informer } from '../../../kube/informer.ts';
import { type ConfigMap, type Secret, writtenAt } from '../../../kube/objects.ts';
import { RenderError } from '../../../render/renderer.ts';
import type { ControlPlaneWatcher } from './hosted-control-plane.ts';
import { featureGateManifest } from './manifests.ts';
import { startWhenPermitted } from './permissions.ts';
import {
  BUNDLE_KEY,
  cloudConfigName,
  CONFIG_MAPS,
  type Data,
  type InputSnapshot,
  KUBECONFIG,
  MANAGEMENT_BUNDLE,
  PULL_SECRET,
  takeSnapshot,
} from './snapshot.ts';

const FILE_POLL_MS = 2000;

export interface ClusterInputOptions {
  client: KubeClient;
  platform?: string | undefined;
  /** A FeatureGate manifest that replaces the HostedControlPlane's, with its text at start-up. */
  featureGateFile?: { path: string; text: string } | undefined;
  log: Logger;
}

/** Watches the inputs that all pools of the namespace share, so that planning needs no I/O. */
export class ClusterInputs {
  readonly #options: ClusterInputOptions;
  readonly #controlPlane: ControlPlaneWatcher;
  readonly #onChange: () => void;
  readonly #cloudConfig: string | undefined;
  readonly #secrets = new Map<string, Data>();
  readonly #configMaps = new Map<string, Data>();
  readonly #changedAt = new Map<string, number>();
  #featureGate: string;
  #snapshot: InputSnapshot | undefined;
  #forbidden = false;
  #hasPodPools = false;

  /** `onChange` is called when the content of an input has changed, and for nothing else. */
  constructor(
    options: ClusterInputOptions,
    controlPlane: ControlPlaneWatcher,
    onChange: () => void,
  ) {
    this.#options = options;
    this.#controlPlane = controlPlane;
    this.#onChange = onChange;
    this.#cloudConfig = cloudConfigName(options.platform);
    this.#featureGate = options.featureGateFile?.text ?? featureGateManifest();
  }

  /** Resolves when everything has been read once, and keeps watching until `signal` aborts. */
  async open(signal: AbortSignal): Promise<void> {
    const { featureGateFile } = this.#options;
    if (featureGateFile) void this.#watchFile(featureGateFile.path, signal);
    const onControlPlane = (): void => {
      if (featureGateFile) return;
      this.#setFeatureGate(featureGateManifest(this.#controlPlane.featureGate));
    };
    await Promise.all([
      this.#watchSecret(PULL_SECRET, signal),
      this.#watchSecret(KUBECONFIG, signal),
      this.#watchConfigMaps(signal),
      this.#controlPlane.watch(onControlPlane, () => this.#hasPodPools, signal),
    ]);
  }

  /** Throws `RenderError` if an input is absent, out of date or forbidden by RBAC. */
  snapshot(): InputSnapshot {
    this.#hasPodPools = true;
    if (this.#forbidden) {
      throw new RenderError('InputMissing', "the server's Role lacks: list configmaps");
    }
    return (this.#snapshot ??= takeSnapshot({
      secrets: this.#secrets,
      configMaps: this.#configMaps,
      cloudConfig: this.#cloudConfig,
      featureGate: this.#featureGate,
    }));
  }

  /** The PEM certificates that the management cluster trusts, if the namespace has a copy. */
  get managementCaBundle(): string | undefined {
    return this.#configMaps.get(MANAGEMENT_BUNDLE)?.[BUNDLE_KEY];
  }

  /** What a payload's status should say about how these inputs were read. */
  get warnings(): string[] {
    if (!this.#controlPlane.forbidden || this.#options.featureGateFile) return [];
    const cause = "the server's Role cannot list hostedcontrolplanes";
    return [`${cause}, so the default feature gates were used`];
  }

  /** When an object's content last changed, or 0 if the object was never seen. */
  changedAt(name: string): number {
    return this.#changedAt.get(name) ?? 0;
  }

  /** Watches one Secret by name, since the namespace's other Secrets are many and large. */
  #watchSecret(name: string, signal: AbortSignal): Promise<void> {
    const { client, log } = this.#options;
    return new Informer(client.resource<Secret>('secrets'), {
      fieldSelector: `metadata.name=${name}`,
      onChange: (_, secret) => this.#store(this.#secrets, name, secret),
      log,
    }).start(signal);
  }

  async #watchConfigMaps(signal: AbortSignal): Promise<void> {
    const { client, log } = this.#options;
    const informer = new Informer(client.resource<ConfigMap>('configmaps'), {
      keep: ({ metadata }) => [...CONFIG_MAPS, this.#cloudConfig].includes(metadata.name),
      onChange: (name, configMap) => this.#store(this.#configMaps, name, configMap),
      log,
    });
    await informer.start(signal).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      this.#forbidden = true;
      void this.#startWhenPermitted(informer, signal);
    });
  }

  async #startWhenPermitted(informer: Informer<ConfigMap>, signal: AbortSignal): Promise<void> {
    await startWhenPermitted(informer, () => this.#hasPodPools, signal);
    if (signal.aborted) return;
    this.#forbidden = false;
    this.#changed();
  }

  async #watchFile(path: string, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // A file that is being replaced may be absent or empty for a moment.
      const text = await readFile(path, 'utf8').catch(() => '');
      if (text.trim()) this.#setFeatureGate(text);
      await pause(FILE_POLL_MS, signal);
    }
  }

  #store(all: Map<string, Data>, name: string, object: Secret | ConfigMap | undefined): void {
    const data = object && (object.data ?? {});
    if (isDeepStrictEqual(data, all.get(name))) return;
    if (data) all.set(name, data);
    else all.delete(name);
    this.#changedAt.set(name, Math.min(object ? writtenAt(object) : Infinity, Date.now()));
    this.#changed();
  }

  #setFeatureGate(manifest: string): void {
    if (manifest === this.#featureGate) return;
    this.#featureGate = manifest;
    this.#changed();
  }

  #changed(): void {
    this.#snapshot = undefined;
    this.#onChange();
  }
}
