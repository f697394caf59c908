import type { Logger } from 'pino';
import { messageOf } from '../../../base/errors.ts';
import type { KubeClient, Resource } from '../../../kube/client.ts';
import { hasStatus, ignoreStatus } from '../../../kube/errors.ts';
import { Informer } from '../../../kube/informer.ts';
import type { Condition, HostedControlPlane } from '../../../kube/objects.ts';
import { startWhenPermitted } from './permissions.ts';

const CONDITION = 'IgnitionServerValidReleaseInfo';
const GROUP_PATH = '/apis/hypershift.openshift.io/v1beta1';

/** Watches the namespace's HostedControlPlane, if there is one, and writes its one condition. */
export class ControlPlaneWatcher {
  readonly #client: KubeClient;
  readonly #api: Resource<HostedControlPlane>;
  readonly #log: Logger;
  readonly #featureGates = new Map<string, object | undefined>();
  #reports: Promise<void> = Promise.resolve();
  #forbidden = false;

  constructor(client: KubeClient, log: Logger) {
    this.#client = client;
    this.#api = client.resource('hostedcontrolplanes');
    this.#log = log;
  }

  /** The FeatureGate spec that the HostedControlPlane asks for. */
  get featureGate(): object | undefined {
    return this.#featureGates.get(this.#name ?? '');
  }

  /** Whether the cluster has the kind, but the server may not list it. */
  get forbidden(): boolean {
    return this.#forbidden;
  }

  get #name(): string | undefined {
    return [...this.#featureGates.keys()].sort()[0];
  }

  /** Resolves after the first list, or once that is refused or the kind is found absent. */
  async watch(onChange: () => void, wanted: () => boolean, signal: AbortSignal): Promise<void> {
    const informer = new Informer(this.#api, {
      log: this.#log,
      onChange: (name, object) => {
        if (object) this.#featureGates.set(name, object.spec?.configuration?.featureGate);
        else this.#featureGates.delete(name);
        onChange();
      },
    });
    await informer.start(signal).catch(async (error: unknown) => {
      if (!hasStatus(error, 403, 404)) throw error;
      // A 403 comes whether or not the kind exists.
      this.#forbidden = error.status === 403 && (await this.#kindExists(signal));
      const cause = this.#forbidden ? 'the Role may not list them' : 'the cluster has no such kind';
      this.#log.info({ cause }, 'not following HostedControlPlanes');
      if (this.#forbidden)
        void startWhenPermitted(informer, wanted, signal).then(() => (this.#forbidden = false));
    });
  }

  /** If API discovery fails, the kind is assumed to exist. */
  async #kindExists(signal: AbortSignal): Promise<boolean> {
    const group = this.#client.request('GET', GROUP_PATH, { signal }).catch(ignoreStatus(404));
    return group.then(Boolean, () => true);
  }

  /** Updates the condition in the background. A failure is only logged. */
  reportMissingImages(missingTags: string[]): void {
    this.#reports = this.#reports
      .then(() => this.#setCondition(missingTags))
      .catch((error: unknown) => {
        this.#log.warn({ condition: CONDITION, cause: messageOf(error) }, 'condition not written');
      });
  }

  async #setCondition(missingTags: string[]): Promise<void> {
    const plane = this.#name && (await this.#api.get(this.#name));
    if (!plane) return;
    const { name, resourceVersion, generation: observedGeneration } = plane.metadata;
    const verdict =
      missingTags.length > 0
        ? { status: 'False', reason: 'MissingReleaseImages', message: missingTags.join(', ') }
        : { status: 'True', reason: 'AsExpected', message: 'All is well' };
    const wanted: Condition = { type: CONDITION, ...verdict, observedGeneration };

    const all = plane.status?.conditions ?? [];
    const old = all.find(({ type }) => type === CONDITION);
    const fields = Object.keys(wanted) as (keyof Condition)[];
    if (fields.every((field) => old?.[field] === wanted[field])) return;

    const since = old?.status === verdict.status ? old.lastTransitionTime : undefined;
    wanted.lastTransitionTime = since ?? new Date().toISOString().replace(/\.\d+/, '');
    const conditions = old ? all.with(all.indexOf(old), wanted) : [...all, wanted];
    // A merge patch replaces the whole list, so it must fail if the list has changed.
    const patch = { metadata: { resourceVersion }, status: { conditions } };
    await this.#api.patch(name, patch, { subresource: 'status' });
  }
}
