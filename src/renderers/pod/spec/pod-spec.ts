import type { V1Container, V1EnvVar, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import type { Json, Stored } from '../../../kube/objects.ts';
import { PULL_SECRET } from '../inputs/snapshot.ts';
import { applyOverrides, isPinned, type RegistryRules } from '../release/image-names.ts';
import { type InputSecret, locateFile } from './input-secrets.ts';
import { hasProxyLogin } from './proxy.ts';
import { INPUTS_DIR, LOOKUP, SERVER, SERVER_PORT, type Step, TMP_DIR, WORK_DIR } from './steps.ts';
import type { PodTemplate } from './template.ts';

export type Pod = Stored<V1Pod>;

/** Pods need a user id because the images run as root, which `runAsNonRoot` refuses. */
const USER_ID = 65532;
/** A pod's own deadline is later than the render's. It ends a pod that no server is watching. */
const DEADLINE_MARGIN_SECONDS = 30;
const DEFAULT_RESOURCES = { requests: { cpu: '10m', memory: '100Mi' } };

/** Without these, Kubernetes leaves a pod on a lost node for five minutes before saying so. */
const EVICT_FROM_LOST_NODES = ['not-ready', 'unreachable'].map((taint) => ({
  key: `node.kubernetes.io/${taint}`,
  operator: 'Exists',
  effect: 'NoExecute',
  tolerationSeconds: 0,
}));

export interface PodSettings {
  template: PodTemplate;
  overrides: RegistryRules;
  timeoutMs: number;
}

export function podSpec(
  steps: Step[],
  inputSecrets: InputSecret[],
  settings: PodSettings,
  clusterAssignsUser: boolean,
): Json<V1PodSpec> {
  const { template, timeoutMs } = settings;
  const hasInputs = inputSecrets.length > 0;
  const containers = steps.map((step, index) =>
    container(step, inputSecrets, hasInputs && index === 0, settings),
  );
  const sources = inputSecrets.map(({ name, parts }) => ({
    secret: { name, items: parts.map(({ key, path }) => ({ key, path })) },
  }));
  return {
    initContainers: containers.slice(0, -1),
    containers: containers.slice(-1),
    volumes: [
      { name: 'work', emptyDir: {} },
      { name: 'tmp', emptyDir: {} },
      ...(hasInputs ? [{ name: 'inputs', projected: { sources } }] : []),
      ...(template.volumes ?? []),
    ],
    restartPolicy: 'Never',
    activeDeadlineSeconds: Math.ceil(timeoutMs / 1000) + DEADLINE_MARGIN_SECONDS,
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    imagePullSecrets: [{ name: PULL_SECRET }],
    nodeSelector: template.nodeSelector,
    tolerations: [...EVICT_FROM_LOST_NODES, ...(template.tolerations ?? [])],
    priorityClassName: template.priorityClassName,
    securityContext: {
      runAsNonRoot: true,
      seccompProfile: { type: 'RuntimeDefault' },
      ...(!clusterAssignsUser && { runAsUser: USER_ID, runAsGroup: USER_ID }),
      ...template.securityContext,
    },
  };
}

/** The names of the Secrets that a pod takes its inputs from. */
export function inputSecretsOf({ spec }: Pod): string[] {
  const sources = spec?.volumes?.find(({ name }) => name === 'inputs')?.projected?.sources ?? [];
  return sources.flatMap(({ secret }) => secret?.name ?? []);
}

function container(
  step: Step,
  inputSecrets: InputSecret[],
  readsInputs: boolean,
  settings: PodSettings,
): Json<V1Container> {
  const { name, image, command } = step;
  return {
    name,
    image: applyOverrides(image, settings.overrides),
    imagePullPolicy: name === LOOKUP && !isPinned(image) ? 'Always' : 'IfNotPresent',
    // Without this escaping, the kubelet would expand `$(NAME)` and turn `$$` into `$`.
    command: command.map((word) => word.replace(/\$(?=[$(])/g, '$$$$')),
    workingDir: WORK_DIR,
    env: environment(step, inputSecrets, settings.template),
    ports: name === SERVER ? [{ name: 'https', containerPort: SERVER_PORT }] : undefined,
    resources: settings.template.resources ?? DEFAULT_RESOURCES,
    volumeMounts: [
      { name: 'work', mountPath: WORK_DIR },
      { name: 'tmp', mountPath: TMP_DIR },
      ...(readsInputs ? [{ name: 'inputs', mountPath: INPUTS_DIR, readOnly: true }] : []),
      ...(settings.template.volumeMounts ?? []),
    ],
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
  };
}

/** A variable of the pod template replaces the step's own of that name. */
function environment(
  step: Step,
  inputSecrets: InputSecret[],
  template: PodTemplate,
): Json<V1EnvVar>[] {
  const plain = Object.entries({ HOME: TMP_DIR, ...step.env });
  const secret = (step.secretEnv ?? []).map((name) => {
    const secretKeyRef = locateFile(inputSecrets, name);
    return { name, valueFrom: { secretKeyRef } };
  });
  const added = (template.env ?? []).filter((variable) => !hasProxyLogin(variable));
  const all = [...plain.map(([name, value]) => ({ name, value })), ...secret, ...added];
  return [...new Map(all.map((variable) => [variable.name, variable])).values()];
}
