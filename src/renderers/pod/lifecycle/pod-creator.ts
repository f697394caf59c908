import { randomBytes } from 'node:crypto';
import type { V1OwnerReference } from '@kubernetes/client-node';
import { asBuffer } from '../../../base/bytes.ts';
import { pause } from '../../../base/wait.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { ApiError, hasStatus, ignoreStatus } from '../../../kube/errors.ts';
import type { Json, KubeObject } from '../../../kube/objects.ts';
import { missingPermissions, type Need } from '../../../kube/permissions.ts';
import { RenderError, renderKey, withoutNumbers } from '../../../render/renderer.ts';
import { oneLine } from '../failures/redact.ts';
import type { Files } from '../inputs/manifests.ts';
import type { RegistryRules } from '../release/image-names.ts';
import { type InputSecret, packFiles } from '../spec/input-secrets.ts';
import { POD_LABELS, SETTINGS_ANNOTATION, TASK_LABEL, taskOf } from '../spec/labels.ts';
import { inputSecretsOf, type Pod, type PodSettings, podSpec } from '../spec/pod-spec.ts';
import type { ProxyVariables } from '../spec/proxy.ts';
import type { Step } from '../spec/steps.ts';

const REQUIRED_PERMISSIONS: Need[] = [
  { kind: 'pods', verbs: ['get', 'list', 'watch', 'create', 'delete'] },
  { kind: 'pods', verbs: ['get'], subresource: 'log' },
];
/** Admission webhooks may take ten seconds each. */
const CREATE_TIMEOUT_MS = 30_000;
/** How long to wait for the input Secrets of a pod that another server created. */
const SECRETS_WAIT_MS = 3000;
const SECRETS_POLL_MS = 250;

export interface PodCreatorOptions extends PodSettings {
  client: KubeClient;
  /** The rules of `OPENSHIFT_IMG_OVERRIDES`. */
  mirrors?: RegistryRules;
  /** The server's own proxy variables. */
  proxy?: ProxyVariables;
  /** The Lease that owns the pods. It outlives every replica, so that a pod can be adopted. */
  ownerLease: string;
}

/** What a pod runs, and the input files that it gets. */
export interface PodDefinition {
  steps: Step[];
  files?: Files;
  annotations?: Record<string, string>;
}

/** Creates a pod and the Secrets that hold its inputs. */
export class PodCreator {
  readonly #options: PodCreatorOptions;
  readonly #settingsDigest: string;
  #permitted = false;
  #onOpenShift: boolean | undefined;

  constructor(options: PodCreatorOptions) {
    this.#options = options;
    const { template, overrides, mirrors, proxy } = options;
    // The digest is shown on the pod, so a login must not be guessable from it.
    const settings = JSON.stringify([template, overrides, mirrors, proxy], (_, value: unknown) =>
      typeof value === 'string' ? value.replace(/.*@/s, '') : value,
    );
    this.#settingsDigest = renderKey(settings);
  }

  /** Reports all missing permissions at once, before creating a pod that could not be deleted. */
  async checkPermissions(signal: AbortSignal): Promise<void> {
    if (this.#permitted) return;
    const missing = await missingPermissions(this.#options.client, REQUIRED_PERMISSIONS, signal);
    this.#permitted = missing.length === 0;
    if (this.#permitted) return;
    throw new RenderError('Unschedulable', `the server's Role lacks: ${missing.join(', ')}`);
  }

  /** Whether an existing pod has this server's settings and all of its input Secrets. */
  async isReusable(pod: Pod, signal: AbortSignal): Promise<boolean> {
    if (pod.metadata.annotations?.[SETTINGS_ANNOTATION] !== this.#settingsDigest) return false;
    const labelSelector = `${TASK_LABEL}=${taskOf(pod)}`;
    const secrets = this.#options.client.resource('secrets');
    const { items } = await secrets.listMetadata({ labelSelector, signal });
    const names = items.map(({ metadata }) => metadata.name);
    return inputSecretsOf(pod).every((name) => names.includes(name));
  }

  /**
   * Resolves to the pod called `name`, whoever created it. The pod is created before its Secrets,
   * because its name keeps two servers from both starting one. `onPod` is called in between.
   */
  async create(
    { task, name, onPod }: { task: string; name: string; onPod: (pod: Pod) => void },
    { steps, files = new Map(), annotations }: PodDefinition,
    signal: AbortSignal,
  ): Promise<Pod> {
    const { client, template } = this.#options;
    // Pod names are reused, so a random suffix keeps a pod from mounting an earlier one's Secrets.
    const inputSecrets = packFiles(files, `${name}-${randomBytes(4).toString('hex')}`);
    const [owner, onOpenShift] = await Promise.all([
      this.#leaseOwner(signal),
      this.#isOpenShift(signal),
    ]);
    const metadata = {
      name,
      labels: { ...template.labels, ...POD_LABELS, [TASK_LABEL]: task },
      annotations: { ...annotations, [SETTINGS_ANNOTATION]: this.#settingsDigest },
      ownerReferences: [owner],
    };
    const spec = podSpec(steps, inputSecrets, this.#options, onOpenShift);

    const pods = client.resource<Pod>('pods');
    signal.throwIfAborted();
    // This call is not aborted, or the pod could appear after its render has cleaned up.
    const pod = await pods
      .create({ metadata, spec }, { timeoutMs: CREATE_TIMEOUT_MS })
      .catch((error: unknown) => {
        if (hasStatus(error, 409) && error.reason === 'AlreadyExists') {
          return pods.get(name, { signal });
        }
        throw asRejection('the pod', error);
      });
    if (!pod) throw new RenderError('PodLost', 'the pod was deleted');
    onPod(pod);

    const mounted = inputSecretsOf(pod);
    if (inputSecrets.every((secret) => mounted.includes(secret.name))) {
      for (const secret of inputSecrets) await this.#createSecret(secret, pod, signal);
    } else {
      await this.#waitForInputSecrets(pod, signal);
    }
    return pod;
  }

  /** A kubelet would wait for a missing Secret for ever, and the pod's status would not say so. */
  async #waitForInputSecrets(pod: Pod, signal: AbortSignal): Promise<void> {
    const deadline = performance.now() + SECRETS_WAIT_MS;
    while (!(await this.isReusable(pod, signal))) {
      if (performance.now() > deadline) {
        throw new RenderError('PodLost', 'an earlier attempt left a pod that cannot be used');
      }
      await pause(SECRETS_POLL_MS, signal);
    }
  }

  async #createSecret({ name, parts }: InputSecret, pod: Pod, signal: AbortSignal): Promise<void> {
    const data = parts.map(({ key, bytes }) => [key, asBuffer(bytes).toString('base64')] as const);
    const labels = { ...POD_LABELS, [TASK_LABEL]: taskOf(pod) };
    const metadata = { name, labels, ownerReferences: [ownerReference('v1', 'Pod', pod)] };
    const secret = { metadata, immutable: true, data: Object.fromEntries(data) };
    await this.#options.client
      .resource('secrets')
      .create(secret, { timeoutMs: CREATE_TIMEOUT_MS, signal })
      .catch((error: unknown) => {
        if (hasStatus(error, 409) && error.reason === 'AlreadyExists') return;
        throw asRejection("the pod's input Secret", error);
      });
  }

  async #leaseOwner(signal: AbortSignal): Promise<Json<V1OwnerReference>> {
    const { client, ownerLease } = this.#options;
    const lease = await client.resource('leases').get(ownerLease, { signal });
    if (lease) return ownerReference('coordination.k8s.io/v1', 'Lease', lease);
    throw new RenderError(
      'InputMissing',
      `Lease ${ownerLease}, which owns the pods, does not exist`,
    );
  }

  /** OpenShift assigns each pod a user id, and refuses one that brings its own. */
  async #isOpenShift(signal: AbortSignal): Promise<boolean> {
    this.#onOpenShift ??= Boolean(
      await this.#options.client
        .request('GET', '/apis/security.openshift.io/v1', { signal })
        .catch(ignoreStatus(404)),
    );
    return this.#onOpenShift;
  }
}

/** Leaves out `blockOwnerDeletion`, which would need a permission on the owner's finalizers. */
function ownerReference(
  apiVersion: string,
  kind: string,
  { metadata }: KubeObject,
): Json<V1OwnerReference> {
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid };
}

/** Turns a rejection by quota or admission into `Unschedulable`, and leaves other errors alone. */
export function asRejection(what: string, error: unknown): unknown {
  if (!(error instanceof ApiError)) return error;
  const { status = 0, detail, reason } = error;
  const refused = status >= 400 && status < 500 && ![401, 408, 429].includes(status);
  if (!refused && !detail.includes('webhook')) return error;
  const cause = detail
    .replace(/^\w+ "[^"]*" is (forbidden|invalid): /, '')
    .replace(/pilotlight-(render|lookup)-[\w-]+/g, 'pilotlight-$1');
  const message = `${what} was rejected: ${oneLine(cause || reason)}`;
  return new RenderError('Unschedulable', message, { fingerprint: withoutNumbers(message) });
}
