import { beforeAll, expect, it } from 'vitest';
import { SHIPPED_RULES, useApiServer } from '../../support/cluster.ts';
import { defineKind } from '../../support/custom-kind.ts';
import { imageReferences, newNamespace } from './namespace.ts';
import { startFakeNode } from './fake-node.ts';

// An API server of its own, which has the kinds of HyperShift and of OpenShift.
const api = useApiServer();
const PLANES = 'hypershift.openshift.io/v1beta1/hostedcontrolplanes';
const RULES = Object.values(SHIPPED_RULES).flat();

beforeAll(async () => {
  await defineKind(api(), 'hypershift.openshift.io/v1beta1', 'HostedControlPlane');
  await defineKind(api(), 'security.openshift.io/v1', 'Constraint');
});

async function setUp(rules = RULES) {
  const namespace = await newNamespace(api(), rules);
  const planes = namespace.resource(PLANES);
  const metadata = { name: 'plane' };
  await planes.create({
    apiVersion: 'hypershift.openshift.io/v1beta1',
    kind: 'HostedControlPlane',
    metadata,
  });
  const node = await startFakeNode(api(), namespace.namespace);
  return { ...namespace, planes, node, renderer: await namespace.open() };
}

it('leaves the user id to OpenShift', async () => {
  const { renderer, node } = await setUp();
  renderer.render();
  expect((await node.next()).spec?.securityContext).toEqual({
    runAsNonRoot: true,
    seccompProfile: { type: 'RuntimeDefault' },
  });
});

it('takes the feature gate of the HostedControlPlane, and nothing else of it', async () => {
  const { renderer, node, planes } = await setUp();
  const { key } = renderer.plan();
  await planes.patch('plane', { spec: { paused: true } });
  const featureGate = { featureSet: 'TechPreviewNoUpgrade' };
  await planes.patch('plane', { spec: { configuration: { featureGate } } });
  await expect.poll(() => renderer.plan().key).not.toBe(key);
  expect(renderer.changes()).toBe(1);

  renderer.render();
  await node.lookUp();
  const files = await node.filesOf(await node.next());
  expect(files['99_feature-gate.yaml']).toContain('featureSet: TechPreviewNoUpgrade');
});

it('warns of a feature gate that it may not read, and reads it once it may', async () => {
  const lacking = RULES.filter((rule) => !JSON.stringify(rule).includes('hostedcontrolplanes'));
  const { renderer, node, planes, resource, account } = await setUp(lacking);
  const featureGate = { featureSet: 'TechPreviewNoUpgrade' };
  await planes.patch('plane', { spec: { configuration: { featureGate } } });
  const { key } = renderer.plan();
  const { result } = renderer.render();
  await node.lookUp();
  await node.serve(await node.bind(await node.next()));
  expect((await result).warnings).toEqual([expect.stringContaining('default feature gates')]);

  await resource('rbac.authorization.k8s.io/v1/roles').patch(account.name, { rules: RULES });
  await expect.poll(() => renderer.plan().key).not.toBe(key);
});

it("writes the release's condition beside the others, only when it differs", async () => {
  const { renderer, node, planes, account } = await setUp();
  const available = { type: 'Available', status: 'True' };
  await planes.patch('plane/status', { status: { conditions: [available] } });
  const conditions = async () => (await planes.get('plane')).status;
  const ours = { type: 'IgnitionServerValidReleaseInfo', observedGeneration: 1 };

  for (let tries = 0; tries < 2; tries++) {
    const { result } = renderer.render();
    await node.lookUp(imageReferences('4.19.0', ['cluster-config-api']));
    await expect(result).rejects.toThrow('has no image machine-config-operator');
  }
  await expect.poll(conditions).toMatchObject({
    conditions: [available, { ...ours, status: 'False', message: 'machine-config-operator' }],
  });

  const { result } = renderer.render();
  await node.lookUp();
  await node.serve(await node.bind(await node.next()));
  await result;
  await expect
    .poll(conditions)
    .toMatchObject({ conditions: [available, { ...ours, status: 'True' }] });
  await expect.poll(() => api().requests({ user: account.user, verb: 'patch' })).toHaveLength(2);
});
