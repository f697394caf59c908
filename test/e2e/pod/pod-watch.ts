import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import type { KubeObject } from '../../support/kube-admin.ts';
import type { WhenDone } from '../../support/lifetime.ts';
import type { KubeNode } from '../../support/node/kube-node.ts';

export interface Pod extends KubeObject {
  spec: { nodeName?: string; initContainers?: object[]; [field: string]: unknown };
  status: { phase: string; podIP?: string };
}

/** A lookup pod has no init containers. */
export const isRender = (pod: Pod) => pod.spec.initContainers !== undefined;

/** A pod that is being deleted is live for as long as its containers may run. */
const isLive = (pod: Pod) => !['Succeeded', 'Failed'].includes(pod.status.phase);

/** Follows every change to a namespace's pods, so that none comes and goes unseen. */
export async function watchPods(node: KubeNode, namespace: string, whenDone: WhenDone) {
  const { token } = await node.createAccount(namespace, [
    { apiGroups: [''], resources: ['pods'], verbs: ['watch'] },
  ]);
  const stopper = new AbortController();
  whenDone(() => stopper.abort());
  const { body, status } = await node.fetch(
    `${node.url}/api/v1/namespaces/${namespace}/pods?watch=1&resourceVersion=0`,
    { ca: node.ca, headers: { authorization: `Bearer ${token}` }, signal: stopper.signal },
  );
  if (status !== 200 || !body) throw new Error(`the watch on pods was answered with ${status}`);

  const ever = new Map<string, Pod>();
  const present = new Map<string, Pod>();
  let mostLive = 0;
  let ended = false;
  createInterface(Readable.fromWeb(body))
    .on('error', () => (ended = true))
    .on('close', () => (ended = true))
    .on('line', (line) => {
      const { type, object: pod } = JSON.parse(line) as { type: string; object: Pod };
      ever.set(pod.metadata.uid, pod);
      present.set(pod.metadata.uid, pod);
      if (type === 'DELETED') present.delete(pod.metadata.uid);
      mostLive = Math.max(mostLive, [...present.values()].filter(isLive).length);
    });

  function seen<T>(value: T): T {
    if (ended) throw new Error('the watch on pods has ended');
    return value;
  }
  return {
    /** All that there have been, oldest first, each as it was last seen. */
    ever: () => seen([...ever.values()]),
    present: () => seen([...present.values()]),
    /** The most that were live at one moment. */
    mostLive: () => seen(mostLive),
  };
}
