import type { V1ContainerStatus } from '@kubernetes/client-node';
import { formatDuration } from '../../../base/duration.ts';
import type { Json } from '../../../kube/objects.ts';
import { RenderError, type Stage, withoutNumbers } from '../../../render/renderer.ts';
import type { Pod } from '../spec/pod-spec.ts';
import { LOOKUP, SERVER } from '../spec/steps.ts';
import { abbreviateMiddle, oneLine, withoutUrlSecrets } from './redact.ts';
import { LOGIN_REFUSED, shows } from './registry-errors.ts';

/** What a pod's status means for its render. */
export type Diagnosis =
  | { kind: 'working'; stage: Stage }
  /** `stage` is set if the failure belongs to one step. */
  | { kind: 'failed'; error: RenderError; stage?: Stage }
  /** A step has exited and no other will run: it is the last one, or it failed. */
  | { kind: 'exited'; step: string; exitCode: number; stage: Stage };

type ContainerStatus = Json<V1ContainerStatus>;

const PULLING: Stage = { name: 'pulling' };
const PULL_PROBLEM = /Image|Registry|Signature/;
/** Marks a container runtime that is slow to create a container. The kubelet retries that. */
const BUSY_RUNTIME = /deadline exceeded|is reserved/i;
/** The kubelet's reasons for ending a pod that it had accepted. */
const LOSS_REASONS = /Evicted|Preempting|Terminated|Shutdown|NodeLost/;
/** The node could not pull the image of one step. */
export class ImagePullError extends RenderError {
  readonly step: string;

  constructor(step: string, code: 'ImagePullDenied' | 'ImagePullFailed', message: string) {
    super(code, message);
    this.step = step;
  }
}

/** Reads a pod's status. `pod` is undefined once it has been deleted. */
export function diagnose(pod: Pod | undefined): Diagnosis {
  if (!pod) return failed('PodLost', 'the pod was deleted');
  const loss = describeLoss(pod);
  if (loss) return failed('PodLost', loss);

  const { phase, reason, message, initContainerStatuses, containerStatuses } = pod.status ?? {};
  if (reason === 'DeadlineExceeded') return failed('Timeout', describeOverrun(pod));
  if (phase === 'Failed' && reason) {
    return failed('Unschedulable', withCause('the node refused the pod', message ?? reason));
  }
  if (!pod.spec?.nodeName) {
    const detail = oneLine(conditionOf(pod, 'PodScheduled')?.message ?? 'waiting for a node');
    return working({ name: 'scheduling', detail, overdue: 'Unschedulable' });
  }

  const statuses = [...(initContainerStatuses ?? []), ...(containerStatuses ?? [])];
  // A sidecar that admission has added never ends, and is no step.
  const steps = [
    ...(pod.spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy !== 'Always'),
    ...pod.spec.containers.filter(({ name }) => name === LOOKUP || name === SERVER),
  ];
  const pulled = new Set<string>();
  for (const { name, image = '' } of steps) {
    const state = statuses.find((status) => status.name === name)?.state;
    if (state?.terminated?.exitCode === 0 && name !== steps.at(-1)?.name) {
      pulled.add(image);
    } else if (phase !== 'Failed' || state?.terminated) {
      return diagnoseStep(name, image, state, pulled.has(image));
    }
  }
  return failed('PodLost', 'the pod was stopped');
}

/** Whether the pod's kubelet is gone, so that waiting for the pod to stop is pointless. */
export function isOnLostNode(pod: Pod): boolean {
  const { phase, reason } = pod.status ?? {};
  // Without readiness gates, a kubelet sets both conditions. The node controller clears only Ready.
  const markedByNodeController =
    !pod.spec?.readinessGates?.length &&
    conditionOf(pod, 'Ready')?.status !== 'True' &&
    conditionOf(pod, 'ContainersReady')?.status === 'True';
  const tainted = disruptionOf(pod)?.reason === 'DeletionByTaintManager';
  return markedByNodeController || tainted || phase === 'Unknown' || reason === 'NodeLost';
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Only an adopted or shared pod, which is older than its attempt, reaches its own deadline. */
function describeOverrun({ spec, status }: Pod): string {
  const step = status?.initContainerStatuses?.find(
    ({ state }) => state?.terminated?.exitCode !== 0,
  );
  const name = step?.name ?? (spec?.initContainers?.length ? SERVER : LOOKUP);
  const limit = formatDuration((spec?.activeDeadlineSeconds ?? 0) * 1000);
  return `the pod was stopped at step ${name}, after its own deadline of ${limit}`;
}

function describeLoss(pod: Pod): string | undefined {
  const { reason = '', message } = pod.status ?? {};
  if (isOnLostNode(pod)) return "the pod's node stopped reporting, or was tainted";
  if (LOSS_REASONS.test(reason)) return withCause('the pod was evicted', message ?? reason);
  const disruption = disruptionOf(pod);
  if (disruption) return withCause('the pod was evicted', disruption.reason);
  return pod.metadata.deletionTimestamp && 'the pod was deleted';
}

function diagnoseStep(
  step: string,
  image: string,
  { running, waiting, terminated }: ContainerStatus['state'] = {},
  pulled: boolean,
): Diagnosis {
  const stage = { name: step === SERVER ? 'fetch' : step };
  const stepFailed = (what: string, cause?: string): Diagnosis =>
    failed('StepFailed', withCause(`step ${step} ${what}`, cause), stage);
  if (terminated) {
    const { reason = '', message, exitCode } = terminated;
    if (reason === 'OOMKilled') return stepFailed('ran out of memory');
    if (reason === 'ContainerStatusUnknown') return failed('PodLost', 'the node lost the pod');
    if (/StartError|CannotRun/.test(reason)) return stepFailed('could not start', message);
    return { kind: 'exited', step, exitCode, stage };
  }

  const { reason = '', message = reason } = waiting ?? {};
  if (PULL_PROBLEM.test(reason)) return diagnosePull(step, image, message);
  if (reason === 'CreateContainerError' && BUSY_RUNTIME.test(message)) {
    return working({ ...stage, detail: "the node's runtime is slow to create the container" });
  }
  if (reason.endsWith('Error')) return stepFailed('could not start', message);
  if (running || pulled) return working(stage);
  return working({ ...PULLING, detail: `waiting for the node to pull and start ${image}` });
}

function diagnosePull(step: string, image: string, message: string): Diagnosis {
  // An older kubelet gives no cause while it backs off, but does at its next try.
  if (/^Back-off pulling image "[^"]*"$/.test(message)) {
    return working({ ...PULLING, detail: `the node will try again to pull ${image}` });
  }
  // The kubelet alternates between two wordings of one failure, which must give one message.
  const cause = message
    .replace(/^Back-off pulling image "[^"]*": (ErrImagePull: )?/, '')
    .replace(/^rpc error: code = \w+ desc = /, '')
    .replace(/failed to (pull and unpack image|resolve reference) "[^"]*": /g, '');
  if (cause.includes('QPS exceeded')) return working({ ...PULLING, detail: oneLine(cause) });
  const [code, what] = shows(cause, LOGIN_REFUSED)
    ? (['ImagePullDenied', `${LOGIN_REFUSED.summary} for image ${image}`] as const)
    : (['ImagePullFailed', `cannot pull image ${image}`] as const);
  const error = new ImagePullError(step, code, withCause(what, cause));
  return { kind: 'failed', error, stage: PULLING };
}

/** Appends the kubelet's message, without the parts that differ from one pod to the next. */
function withCause(what: string, cause = ''): string {
  const stable = withoutUrlSecrets(cause)
    .replace(/ ?\(pod: .*\)$/, '')
    .replace(/:\d+->/g, '->');
  return stable ? `${what}: ${abbreviateMiddle(stable)}` : what;
}

function conditionOf({ status }: Pod, type: string) {
  return status?.conditions?.find((condition) => condition.type === type);
}

function disruptionOf(pod: Pod) {
  const condition = conditionOf(pod, 'DisruptionTarget');
  return condition?.status === 'True' ? condition : undefined;
}

function working(stage: Stage): Diagnosis {
  return { kind: 'working', stage };
}

function failed(code: RenderError['code'], message: string, stage?: Stage): Diagnosis {
  const error = new RenderError(code, message, { fingerprint: withoutNumbers(message) });
  return { kind: 'failed', error, stage };
}
