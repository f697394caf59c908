import { isRender, type Pod } from '../e2e/pod/pod-watch.ts';
import type { KubeNode } from '../support/node/kube-node.ts';
import { createInputs } from '../support/release/inputs.ts';
import { motdConfig } from '../support/release/machine-config.ts';
import { installRelease } from '../support/release/release.ts';
import type { Edit, HeldRenders } from './target.ts';

const HOLD_PORT = 7000;

/** Readies a namespace for pools that a stand-in release renders in real pods. */
export async function podRenders(node: KubeNode, namespace: string) {
  const [release] = await Promise.all([installRelease(node), createInputs(node.admin, namespace)]);
  const pods = node.admin.resource<Pod>('pods', namespace);

  /** Finds a paused render by connecting to it. Only a request would release it. */
  async function holding(): Promise<Pod | undefined> {
    for (const pod of (await pods.list()).filter(isRender)) {
      if (!pod.status.podIP || pod.metadata.deletionTimestamp) continue;
      const probe = node.run(['bash', '-c', `: </dev/tcp/${pod.status.podIP}/${HOLD_PORT}`], {
        signal: AbortSignal.timeout(5000),
      });
      if ((await probe.catch(() => undefined)) !== undefined) return pod;
    }
    return undefined;
  }

  const held: HeldRenders = {
    any: async () => (await holding()) !== undefined,
    async kill() {
      const pod = await holding();
      if (pod) await pods.delete(pod.metadata.name, { gracePeriodSeconds: 0 });
      return pod !== undefined;
    },
    async release() {
      const pod = await holding();
      const signal = AbortSignal.timeout(5000);
      if (pod) await node.fetch(`http://${pod.status.podIP}:${HOLD_PORT}`, { signal });
    },
  };

  return {
    held,
    /** What a token Secret needs in order to go to the pod renderer. */
    keys: { release },
    config: ({ motd, broken, held }: Edit) =>
      motdConfig(motd, {
        holdOnPort: held ? HOLD_PORT : undefined,
        failWith: broken ? 'broken on purpose' : undefined,
      }),
  };
}
