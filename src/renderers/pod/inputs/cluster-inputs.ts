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
import { startWhenPermitted } from './permissions.ts';
import {
  BUNDLE_KEY,
  cloudConfigName,
  type Data,
  featureGateManifest,
  type InputSnapshot,
  KUBECONFIG,
  MANAGED_BUNDLE,
  MANAGEMENT_BUNDLE,
  PULL_SECRET,
  SERVER_CONFIG_MAP,
  takeSnapshot,
  USER_BUNDLE,
} from './snapshot.ts';

const FILE_POLL_MS = 2000;

export interface ClusterInputOptions {
  client: KubeClient;
  platform?: string | undefined;
  /** A FeatureGate manifest that overrules the HostedControlPlane, as read at start-up. */
  featureGateFile?: { path: string; text: string } | undefined;
  log: Logger;
}

/** The inputs that are in no token Secret, kept current so that planning needs no I/O. */
export class ClusterInputs {
  readonly #options: ClusterInputOptions;
  readonly #controlPlane: ControlPlaneWatcher;
  readonly #onChange: () => void;
  readonly #cloudConfig: string | undefined;
  readonly #secrets = new Map<string, Data>();
  readonly #configMaps = new Map<string, Data>();
  readonly #changedAt = new Map<string, number>();
  #featureGate: string;
  #snapshot: InputSnapshot | RenderError | undefined;
  #forbidden = false;
  #wanted = false;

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

  /** Resolves when everything has been read once, and follows until `signal` aborts. */
  async open(signal: AbortSignal): Promise<void> {
    const { featureGateFile } = this.#options;
    if (featureGateFile) void this.#followFile(featureGateFile.path, signal);
    const onControlPlane = (): void => {
      if (featureGateFile) return;
      this.#setFeatureGate(featureGateManifest(this.#controlPlane.featureGate));
    };
    await Promise.all([
      this.#followSecret(PULL_SECRET, signal),
      this.#followSecret(KUBECONFIG, signal),
      this.#followConfigMaps(signal),
      this.#controlPlane.follow(onControlPlane, () => this.#wanted, signal),
    ]);
  }

  /** Throws `RenderError` if an input is absent, lagging or out of reach. */
  snapshot(): InputSnapshot {
    this.#wanted = true;
    if (this.#forbidden) {
      throw new RenderError('InputMissing', "the server's Role lacks: list configmaps");
    }
    this.#snapshot ??= this.#takeSnapshot();
    if (this.#snapshot instanceof RenderError) throw this.#snapshot;
    return this.#snapshot;
  }

  /** The PEM certificates that the management cluster trusts, if the namespace has a copy. */
  get managementCaBundle(): string | undefined {
    return this.#configMaps.get(MANAGEMENT_BUNDLE)?.[BUNDLE_KEY];
  }

  /** When an object's content last changed; 0 for one that was never seen. */
  changedAt(name: string): number {
    return this.#changedAt.get(name) ?? 0;
  }

  #takeSnapshot(): InputSnapshot | RenderError {
    try {
      return takeSnapshot({
        secrets: this.#secrets,
        configMaps: this.#configMaps,
        cloudConfig: this.#cloudConfig,
        featureGate: this.#featureGate,
      });
    } catch (error) {
      if (error instanceof RenderError) return error;
      throw error;
    }
  }

  /** By name, since the namespace's other Secrets are many and large. */
  #followSecret(name: string, signal: AbortSignal): Promise<void> {
    const { client, log } = this.#options;
    return new Informer(client.resource<Secret>('secrets'), {
      fieldSelector: `metadata.name=${name}`,
      onChange: (_, secret) => this.#take(this.#secrets, name, secret),
      log,
    }).start(signal);
  }

  async #followConfigMaps(signal: AbortSignal): Promise<void> {
    const { client, log } = this.#options;
    const names = [
      SERVER_CONFIG_MAP,
      USER_BUNDLE,
      MANAGED_BUNDLE,
      MANAGEMENT_BUNDLE,
      this.#cloudConfig,
    ];
    const informer = new Informer(client.resource<ConfigMap>('configmaps'), {
      keep: ({ metadata }) => names.includes(metadata.name),
      onChange: (name, configMap) => this.#take(this.#configMaps, name, configMap),
      log,
    });
    await informer.start(signal).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      this.#forbidden = true;
      void this.#startWhenPermitted(informer, signal);
    });
  }

  async #startWhenPermitted(informer: Informer<ConfigMap>, signal: AbortSignal): Promise<void> {
    await startWhenPermitted(informer, () => this.#wanted, signal);
    if (signal.aborted) return;
    this.#forbidden = false;
    this.#changed();
  }

  async #followFile(path: string, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // A file that is being replaced may be absent or empty for a moment.
      const text = await readFile(path, 'utf8').catch(() => '');
      if (text.trim()) this.#setFeatureGate(text);
      await pause(FILE_POLL_MS, signal);
    }
  }

  #take(all: Map<string, Data>, name: string, object: Secret | ConfigMap | undefined): void {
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
