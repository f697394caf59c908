import { motdConfig } from '../../support/release/machine-config.ts';
import { type ControlPlane, HOLD_PORT } from './control-plane.ts';
import { failuresOf, PATIENTLY, ready, type Scenario } from './scenario.ts';

const lost = (cause: string) => [{ code: 'PodLost', cause }];

/** A node that exists only in the API: pods are bound to it, and nobody starts or stops them. */
async function addAbsentNode({ node, namespace: name, whenDone }: ControlPlane) {
  const nodes = node.admin.resource('nodes');
  const report = (status: string) =>
    nodes.patch(`${name}/status`, {
      status: {
        capacity: { cpu: '1', memory: '1Gi', pods: '10' },
        conditions: [{ type: 'Ready', status, lastHeartbeatTime: new Date().toISOString() }],
      },
    });
  const labels = { [name]: 'yes' };
  const [real] = await nodes.list();
  // The taint keeps the pods of other tests away.
  await nodes.create({
    metadata: { name, labels },
    spec: { taints: [{ key: name, effect: 'NoSchedule' }] },
  });
  whenDone(() => nodes.delete(name));
  await report('True');

  return {
    template: { nodeSelector: labels, tolerations: [{ key: name, operator: 'Exists' }] },
    /** Does what the node controller does when heartbeats stop, and offers the real node instead. */
    async lose() {
      await report('Unknown');
      await nodes.patch(real.metadata.name, { metadata: { labels } });
    },
  };
}

/** Pods that are taken away in the middle of a render. */
export function lossScenarios(it: Scenario) {
  it('starts over when the node of a pod stops reporting, while that pod is stuck', async (plane, expect) => {
    const absent = await addAbsentNode(plane);
    const server = await plane.serve('--pod-template', plane.yamlFile(absent.template));
    await plane.addPool('workers', motdConfig('hello'));
    await expect
      .poll(() => plane.watch.present()[0]?.spec.nodeName, PATIENTLY)
      .toBe(plane.namespace);
    const [stuck] = plane.watch.present();

    await absent.lose();
    await ready(server, 'workers');
    expect(failuresOf(server)).toMatchObject(
      lost(expect.stringContaining('node stopped reporting')),
    );
    expect(await plane.pods.get(stuck.metadata.name)).toMatchObject({
      metadata: { uid: stuck.metadata.uid, deletionTimestamp: expect.any(String) },
    });
  });

  it('starts over when its pod is evicted, and when it is deleted and stuck terminating', async (plane, expect) => {
    const server = await plane.serve();
    await plane.addPool('workers', motdConfig('hello', { holdOnPort: HOLD_PORT }));

    const { name } = (await plane.renderPod()).metadata;
    await plane.node.admin.request(
      'POST',
      `/api/v1/namespaces/${plane.namespace}/pods/${name}/eviction`,
      {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name },
      },
    );
    await expect.poll(() => plane.watch.ever().length, PATIENTLY).toBe(3);

    const stuck = (await plane.renderPod()).metadata;
    await plane.pods.patch(stuck.name, { metadata: { finalizers: ['example.test/stuck'] } });
    await plane.pods.delete(stuck.name);
    await expect.poll(() => plane.watch.ever().length, PATIENTLY).toBe(4);

    await plane.letGo();
    await ready(server, 'workers');
    expect(failuresOf(server)).toMatchObject([
      ...lost(expect.stringContaining('evicted')),
      ...lost(expect.stringContaining('deleted')),
    ]);
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([stuck.name]);
  });
}
