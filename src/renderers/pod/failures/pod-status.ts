import type { V1ContainerStatus } from '@kubernetes/client-node';
import { formatDuration } from '../../../base/duration.ts';
import type { Json } from '../../../kube/objects.ts';
import { RenderError, type Stage } from '../../../render/renderer.ts';
import type { Pod } from '../spec/pod-spec.ts';
import { CONTROLLER, LOOKUP, SERVER } from '../spec/steps.ts';
import { abbreviateMiddle, oneLine, withoutUrlSecrets } from './log-cause.ts';
import { LOGIN_REFUSED, shows } from './registry-errors.ts';

/** What a pod's status means for its render. */
export type Diagnosis =
  | { kind: 'working'; stage: Stage }
  /** `stage` is there if the failure is that of one step. */
  | { kind: 'failed'; error: RenderError; stage?: Stage }
  /** A step has ended for good: the last one, or else one that failed. */
  | { kind: 'exited'; step: string; exitCode: number; stage: Stage };

type ContainerStatus = Json<V1ContainerStatus>;

const PULLING: Stage = { name: 'pulling' };
/** The exit status after SIGKILL. */
const KILLED = 137;
const PULL_PROBLEM = /Image|Registry|Signature/;
/** A runtime that is slow to create a container. The kubelet keeps at it. */
const BUSY_RUNTIME = /deadline exceeded|is reserved/i;
/** The kubelet's reasons for ending a pod that it had accepted. */
const LOSS_REASONS = /Evicted|Preempting|Terminated|Shutdown|NodeLost/;
/** Marks a fatal line of the controller that is about its surroundings, and not the config. */
const NOT_THE_CONFIG =
  /OSImageStream|inspect\w* (OS )?image|pinging|image source|x509|proxyconnect|(dial|read|write) (tcp|udp)|https?:\/\/\S*\/v2\/|connection (refused|reset)|i\/o timeout|deadline exceeded|no such (file|host)|no space|permission denied|read-only|no (controllerconfig|featuregate) found/i;
/** Marks a fatal line that the same config is sure to cause again. Any other is retried soon. */
const SURELY_THE_CONFIG =
  /custom\.yaml|parsing Ignition config|invalid ignition|config is not valid|path not absolute|kernelType|invalid (mode|extensions)|KubeletConfig|ContainerConfig|invalid (PidsLimit|LogSizeMax|overlaySize|LogLevel|DefaultRuntime)|runc is not available/i;

/** The node could not pull the image of one step. */
export class ImagePullError extends RenderError {
  readonly step: string;

  constructor(step: string, code: 'ImagePullDenied' | 'ImagePullFailed', message: string) {
    super(code, message);
    this.step = step;
  }
}

/** `pod` is undefined once it is gone. */
export function diagnose(pod: Pod | undefined): Diagnosis {
  if (!pod) return failed('PodLost', 'the pod was deleted');
  const loss = describeLoss(pod);
  if (loss) return failed('PodLost', loss);

  const { phase, reason, message, initContainerStatuses, containerStatuses } = pod.status ?? {};
  if (reason === 'DeadlineExceeded') return failed('Timeout', describeOverrun(pod));
  if (phase === 'Failed' && reason) {
    return failed('Unschedulable', because('the node refused the pod', message ?? reason));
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

/** The failure of a step that exited, given the line of its log that says why. */
export function exitError(step: string, exitCode: number, cause: string): RenderError {
  // A runtime can miss the kernel's notice, and then gives no OOMKilled. The log says nothing of it.
  if (exitCode === KILLED) {
    return new RenderError('StepFailed', `step ${step} was killed, probably for lack of memory`);
  }
  const message = `step ${step} exited with status ${exitCode}${cause && `: ${cause}`}`;
  const rejected = step === CONTROLLER && exitCode === 255 && cause && !NOT_THE_CONFIG.test(cause);
  return rejected
    ? new RenderError('InvalidConfig', message, { permanent: SURELY_THE_CONFIG.test(cause) })
    : new RenderError('StepFailed', message);
}

/** Whether nobody is left to stop the pod, so that there is no use in waiting for that. */
export function isOnLostNode(pod: Pod): boolean {
  const { phase, reason } = pod.status ?? {};
  // A kubelet changes these two together, gates aside. The node controller changes only the first.
  const disowned =
    !pod.spec?.readinessGates?.length &&
    conditionOf(pod, 'Ready')?.status !== 'True' &&
    conditionOf(pod, 'ContainersReady')?.status === 'True';
  const tainted = disruptionOf(pod)?.reason === 'DeletionByTaintManager';
  return disowned || tainted || phase === 'Unknown' || reason === 'NodeLost';
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Only a pod that is older than its attempt gets this far: one that was adopted, or is shared. */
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
  if (LOSS_REASONS.test(reason)) return because('the pod was evicted', message ?? reason);
  const disruption = disruptionOf(pod);
  if (disruption) return because('the pod was evicted', disruption.reason);
  return pod.metadata.deletionTimestamp && 'the pod was deleted';
}

function diagnoseStep(
  step: string,
  image: string,
  { running, waiting, terminated }: ContainerStatus['state'] = {},
  pulled: boolean,
): Diagnosis {
  const stage = { name: step === SERVER ? 'fetch' : step };
  const broken = (what: string, cause?: string): Diagnosis =>
    failed('StepFailed', because(`step ${step} ${what}`, cause), stage);
  if (terminated) {
    const { reason = '', message, exitCode } = terminated;
    if (reason === 'OOMKilled') return broken('ran out of memory');
    if (reason === 'ContainerStatusUnknown') return failed('PodLost', 'the node lost the pod');
    if (/StartError|CannotRun/.test(reason)) return broken('could not start', message);
    return { kind: 'exited', step, exitCode, stage };
  }

  const { reason = '', message = reason } = waiting ?? {};
  if (PULL_PROBLEM.test(reason)) return diagnosePull(step, image, message);
  if (reason === 'CreateContainerError' && BUSY_RUNTIME.test(message)) {
    return working({ ...stage, detail: "the node's runtime is slow to create the container" });
  }
  if (reason.endsWith('Error')) return broken('could not start', message);
  if (running || pulled) return working(stage);
  return working({ ...PULLING, detail: `waiting for the node to pull and start ${image}` });
}

function diagnosePull(step: string, image: string, message: string): Diagnosis {
  // An older kubelet gives no cause while it backs off, but does at its next try.
  if (/^Back-off pulling image "[^"]*"$/.test(message)) {
    return working({ ...PULLING, detail: `the node will try again to pull ${image}` });
  }
  // The same failure is worded as a back-off in every other status.
  const cause = message
    .replace(/^Back-off pulling image "[^"]*": (ErrImagePull: )?/, '')
    .replace(/^rpc error: code = \w+ desc = /, '')
    .replace(/failed to (pull and unpack image|resolve reference) "[^"]*": /g, '');
  if (cause.includes('QPS exceeded')) return working({ ...PULLING, detail: oneLine(cause) });
  const [code, what] = shows(cause, LOGIN_REFUSED)
    ? (['ImagePullDenied', `${LOGIN_REFUSED.summary} for image ${image}`] as const)
    : (['ImagePullFailed', `cannot pull image ${image}`] as const);
  const error = new ImagePullError(step, code, because(what, cause));
  return { kind: 'failed', error, stage: PULLING };
}

/** Adds the words of the kubelet, less what differs from one pod to the next. */
function because(what: string, cause = ''): string {
  const steady = withoutUrlSecrets(cause)
    .replace(/ ?\(pod: .*\)$/, '')
    .replace(/:\d+->/g, '->');
  return steady ? `${what}: ${abbreviateMiddle(steady)}` : what;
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
  return { kind: 'failed', error: new RenderError(code, message), stage };
}
