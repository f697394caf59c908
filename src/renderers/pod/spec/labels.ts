import { type KubeObject, MANAGED_BY, PREFIX } from '../../../kube/objects.ts';

/** Every pod and input Secret has these labels. The chart's NetworkPolicy selects by them. */
export const POD_LABELS = { ...MANAGED_BY, 'app.kubernetes.io/component': 'render' } as const;

/** Says which task a pod or Secret is for: `render-<key>` or `lookup-<key>`. */
export const TASK_LABEL = `${PREFIX}task`;
/** The one certificate authority to trust when fetching from this pod. */
export const AUTHORITY_ANNOTATION = `${PREFIX}authority`;
/** A digest of the settings that the pod was created with. Only a matching pod is adopted. */
export const SETTINGS_ANNOTATION = `${PREFIX}settings`;

/** Selects what the renderer has made, and so may delete. */
export const SELECTOR: string = [
  ...Object.entries(POD_LABELS).map(([name, value]) => `${name}=${value}`),
  TASK_LABEL,
].join(',');

const KEY_LENGTH = 20;

export function taskName(kind: 'render' | 'lookup', key: string): string {
  return `${kind}-${key.slice(0, KEY_LENGTH)}`;
}

export function taskOf({ metadata }: KubeObject): string {
  return metadata.labels?.[TASK_LABEL] ?? '';
}

/** The name for a task's next pod, given every pod that exists. */
export function nextPodName(task: string, pods: KubeObject[]): string {
  const attempts = pods
    .filter((pod) => taskOf(pod) === task)
    .map(({ metadata }) => Number(metadata.name.split('-').at(-1)) || 0);
  return `pilotlight-${task}-${Math.max(0, ...attempts) + 1}`;
}
