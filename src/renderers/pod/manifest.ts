import type { V1Container, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import type { Json, Stored } from '../../kube/objects.ts';
import { isPinned, overridden, type Overrides } from './images.ts';
import type { Parcel } from './parcels.ts';
import { PULL_SECRET } from './snapshot.ts';
import { INPUTS_DIR, LOOKUP, SERVER, SERVER_PORT, type Step, WORK_DIR } from './steps.ts';
import type { PodTemplate } from './template.ts';

export type Pod = Stored<V1Pod>;

/** The images name root or no user at all, which `runAsNonRoot` refuses. */
const USER_ID = 65532;
/** The pod's own deadline is for when no server is left to enforce the real one. */
const DEADLINE_MARGIN_SECONDS = 30;
const DEFAULT_RESOURCES = { requests: { cpu: '10m', memory: '100Mi' } };

/** Without these, Kubernetes leaves a pod on a lost node for five minutes before saying so. */
const LEAVE_LOST_NODES = ['not-ready', 'unreachable'].map((taint) => ({
  key: `node.kubernetes.io/${taint}`,
  operator: 'Exists',
  effect: 'NoExecute',
  tolerationSeconds: 0,
}));

export interface PodSettings {
  template: PodTemplate;
  overrides: Overrides;
  timeoutMs: number;
}

export function podSpec(
  steps: Step[],
  parcels: Parcel[],
  settings: PodSettings,
  clusterAssignsUser: boolean,
): Json<V1PodSpec> {
  const { template, timeoutMs } = settings;
  const hasInputs = parcels.length > 0;
  const containers = steps.map((step, index) =>
    container(step, hasInputs && index === 0, settings),
  );
  const sources = parcels.map(({ name, parts }) => ({
    secret: { name, items: parts.map(({ key, path }) => ({ key, path })) },
  }));
  return {
    initContainers: containers.slice(0, -1),
    containers: containers.slice(-1),
    volumes: [
      { name: 'work', emptyDir: {} },
      { name: 'tmp', emptyDir: {} },
      ...(hasInputs ? [{ name: 'inputs', projected: { sources } }] : []),
    ],
    restartPolicy: 'Never',
    activeDeadlineSeconds: Math.ceil(timeoutMs / 1000) + DEADLINE_MARGIN_SECONDS,
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    imagePullSecrets: [{ name: PULL_SECRET }],
    nodeSelector: template.nodeSelector,
    tolerations: [...LEAVE_LOST_NODES, ...(template.tolerations ?? [])],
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

function container(step: Step, readsInputs: boolean, settings: PodSettings): Json<V1Container> {
  const { name, image, command } = step;
  return {
    name,
    image: overridden(image, settings.overrides),
    imagePullPolicy: name === LOOKUP && !isPinned(image) ? 'Always' : 'IfNotPresent',
    // The kubelet would expand `$(NAME)`, and halve `$$`.
    command: command.map((word) => word.replace(/\$(?=[$(])/g, '$$$$')),
    workingDir: WORK_DIR,
    env: [{ name: 'HOME', value: '/tmp' }],
    ports: name === SERVER ? [{ name: 'https', containerPort: SERVER_PORT }] : undefined,
    resources: settings.template.resources ?? DEFAULT_RESOURCES,
    volumeMounts: [
      { name: 'work', mountPath: WORK_DIR },
      { name: 'tmp', mountPath: '/tmp' },
      ...(readsInputs ? [{ name: 'inputs', mountPath: INPUTS_DIR, readOnly: true }] : []),
    ],
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
  };
}
