import type { Logger } from 'pino';
import { messageOf } from '../../../base/errors.ts';
import { retry } from '../../../base/retry.ts';
import { pause } from '../../../base/wait.ts';
import type { Resource } from '../../../kube/client.ts';
import { ignoreStatus } from '../../../kube/errors.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { diagnose, hasEnded, isOnLostNode } from '../failures/pod-status.ts';
import { nextPodName, SELECTOR, taskOf } from '../spec/labels.ts';
import { inputSecretsOf, type Pod } from '../spec/pod-spec.ts';
import { PodCreator, type PodCreatorOptions, type PodDefinition } from './pod-creator.ts';
import { WatchedPod } from './watched-pod.ts';

/** A deleted pod that has not stopped after this long is stuck, and no longer waited for. */
const STOP_TIMEOUT_MS = 10_000;
const STOP_POLL_MS = 250;
/** How long a new leader's renders have to adopt the pods that the last leader left. */
const ADOPTION_WINDOW_MS = 1000;
const SWEEP_MS = 5000;
/** How long an API server goes on with a request, even one whose answer was lost. */
const LATE_POD_MS = 60_000;

export interface PodManagerOptions extends PodCreatorOptions {
  log: Logger;
}

/** Ownership of one task's pod. Until `release`, nothing else in this process deletes the pod. */
export interface PodClaim {
  /** Resolves to an earlier leader's pod for this task if it can succeed. `fresh` deletes it. */
  adopt(fresh: boolean): Promise<WatchedPod | undefined>;
  start(definition: PodDefinition): Promise<WatchedPod>;
  /** Deletes the pod and its Secrets. Never rejects: what it cannot delete is swept up later. */
  release(): Promise<void>;
}

/**
 * Creates, adopts and deletes the renderer's pods. A claim has at most one, and a new pod starts
 * only when every unclaimed pod has stopped. So no more pods run than there are renders, even just
 * after a crash, and yet no payload waits for its own pod to stop.
 */
export class PodManager {
  readonly #pods: Resource<Pod>;
  readonly #secrets: Resource<KubeObject>;
  readonly #creator: PodCreator;
  readonly #log: Logger;
  readonly #claims = new Set<{ task: string }>();
  /** When each terminating pod was first seen terminating, by uid. */
  #stopping = new Map<string, number>();
  #sweepDue = false;
  /** Until this time, a pod whose creation seemed to fail may yet appear. */
  #latePodsUntil = 0;

  constructor(options: PodManagerOptions) {
    this.#pods = options.client.resource('pods');
    this.#secrets = options.client.resource('secrets');
    this.#creator = new PodCreator(options);
    this.#log = options.log;
  }

  claim(task: string, signal: AbortSignal): PodClaim {
    const held: { task: string; pod?: Pod; watched?: WatchedPod } = { task };
    this.#claims.add(held);
    const onPod = (pod: Pod): void => void (held.pod = pod);
    const watch = async (pod: Pod): Promise<WatchedPod> => {
      onPod(pod);
      held.watched = new WatchedPod(this.#pods, pod, this.#log);
      await held.watched.watch(signal);
      return held.watched;
    };
    return {
      adopt: async (fresh) => {
        const pod = await this.#findAdoptable(task, fresh, signal);
        return pod && watch(pod);
      },
      start: async (definition) => {
        const name = nextPodName(task, await this.#stopConflictingPods(task, signal));
        try {
          return await watch(await this.#creator.create({ task, name, onPod }, definition, signal));
        } finally {
          if (!held.pod) this.#latePodsUntil = performance.now() + LATE_POD_MS;
        }
      },
      release: async () => {
        held.watched?.stop();
        if (held.pod) await this.#discard(held.pod);
        this.#claims.delete(held);
        this.#sweepDue = true;
      },
    };
  }

  /** Deletes unclaimed pods and Secrets when leadership begins, and after renders. Never rejects. */
  async collectGarbage(term: AbortSignal): Promise<void> {
    const onFirstFailure = (error: unknown): void =>
      this.#log.warn({ cause: messageOf(error) }, 'cannot sweep up render pods');
    // A server that may not list pods has created none.
    const sweep = () => this.#sweep(term).catch(ignoreStatus(403));
    await pause(ADOPTION_WINDOW_MS, term);
    for (let due = true; !term.aborted; due = this.#sweepDue) {
      if (due) await retry(sweep, { maxDelayMs: SWEEP_MS, onFirstFailure }, term);
      await pause(SWEEP_MS, term);
    }
  }

  async #sweep(signal: AbortSignal): Promise<void> {
    this.#sweepDue = performance.now() < this.#latePodsUntil;
    for (const pod of await this.#list(signal)) {
      if (!this.#isClaimed(pod)) await remove(this.#pods, pod, signal);
    }
    const { items } = await this.#secrets.listMetadata({ labelSelector: SELECTOR, signal });
    for (const secret of items) {
      if (!this.#isClaimed(secret)) await remove(this.#secrets, secret, signal);
    }
  }

  async #findAdoptable(task: string, fresh: boolean, signal: AbortSignal) {
    await this.#creator.checkPermissions(signal);
    const own = (await this.#list(signal)).filter((pod) => taskOf(pod) === task);
    if (own.length === 0) return undefined;
    const [pod, duplicate] = own.filter(({ metadata }) => !metadata.deletionTimestamp);
    const canSucceed = pod && pod.status?.phase !== 'Failed' && diagnose(pod).kind !== 'failed';
    if (!fresh && !duplicate && canSucceed && (await this.#creator.isReusable(pod, signal))) {
      this.#log.info({ pod: pod.metadata.name }, 'pod adopted');
      return pod;
    }
    // A lookup pod may come next. It uses this render's concurrency slot, so these must stop first.
    await this.#stopConflictingPods(task, signal);
    return undefined;
  }

  /** Deletes the task's pods and all unclaimed ones. Resolves to the pod list once they stop. */
  async #stopConflictingPods(task: string, signal: AbortSignal): Promise<Pod[]> {
    for (;;) {
      const pods = await this.#list(signal);
      const conflicting = pods.filter((pod) => taskOf(pod) === task || !this.#isClaimed(pod));
      for (const pod of conflicting) await remove(this.#pods, pod, signal);
      if (!conflicting.some((pod) => this.#mayStillRun(pod))) return pods;
      await pause(STOP_POLL_MS, signal);
    }
  }

  #mayStillRun(pod: Pod): boolean {
    if (hasEnded(pod) || isOnLostNode(pod)) return false;
    const since = this.#stopping.get(pod.metadata.uid);
    return since === undefined || performance.now() - since < STOP_TIMEOUT_MS;
  }

  async #list(signal: AbortSignal): Promise<Pod[]> {
    const { items } = await this.#pods.list({ labelSelector: SELECTOR, signal });
    const terminating = items.map(({ metadata }) => metadata).filter((it) => it.deletionTimestamp);
    this.#stopping = new Map(
      terminating.map(({ uid }) => [uid, this.#stopping.get(uid) ?? performance.now()]),
    );
    return items;
  }

  #isClaimed(object: KubeObject): boolean {
    return [...this.#claims].some(({ task }) => task === taskOf(object));
  }

  /** This takes no signal, because cleaning up matters most after a cancelled render. */
  async #discard(pod: Pod): Promise<void> {
    try {
      await remove(this.#pods, pod);
      await Promise.all(inputSecretsOf(pod).map((name) => this.#secrets.delete(name)));
    } catch (error) {
      const fields = { pod: pod.metadata.name, cause: messageOf(error) };
      this.#log.warn(fields, 'pod not cleaned up yet');
    }
  }
}

async function remove<T extends KubeObject>(
  api: Resource<T>,
  { metadata: { name, uid, deletionTimestamp } }: T,
  signal?: AbortSignal,
): Promise<void> {
  if (!deletionTimestamp) await api.delete(name, { uid, signal }).catch(ignoreStatus(409));
}
