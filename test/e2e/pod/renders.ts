import { bootNode } from '../../support/ignition.ts';
import {
  BEFORE_4_23,
  CLUSTER_SETTINGS,
  KUBECONFIG,
  textHash,
  trustSetting,
} from '../../support/release/inputs.ts';
import { motdConfig } from '../../support/release/machine-config.ts';
import { installRelease } from '../../support/release/release.ts';
import { isRender } from './pod-watch.ts';
import { failuresOf, PATIENTLY, payloadFor, ready, type Scenario } from './scenario.ts';

/** What reaches the release's programs, and what comes back from them. */
export function renderScenarios(it: Scenario) {
  it('takes a token Secret to a booted node, and leaves nothing', async (plane, expect) => {
    const release = await installRelease(plane.node, { version: '4.19.3', pushed: true });
    const server = await plane.serve();
    await plane.addPool('workers', motdConfig('hello'), { release });
    await expect.poll(async () => (await server.pool('workers')).renderer, PATIENTLY).toBe('pod');

    const booted = await bootNode(await server.userData('workers'), {
      wrapper: plane.node.command,
      signal: AbortSignal.timeout(PATIENTLY.timeout),
    });
    expect(booted.read('/etc/motd')).toBe('hello');
    expect(booted.read('/etc/kubernetes/kubeconfig')).toBe(KUBECONFIG);
    expect(booted.read('/var/lib/kubelet/config.json')).toBe(plane.pullSecret);
    expect(JSON.parse(booted.read('/etc/stand-in.json'))).toEqual({
      version: '4.19.3',
      releaseImage: release,
      podImage: 'registry.example.test/ocp/pod:1',
      baseDomain: 'harbour.example.test',
      rootCA: CLUSTER_SETTINGS['root-ca.crt'],
      kubeCA: CLUSTER_SETTINGS['signer-ca.crt'],
      featureSet: '',
      gatesBy: 'render',
      pools: { master: 'worker', worker: 'worker' },
      settings: ['APIServer', 'Image'],
    });
    expect(await ready(server, 'workers')).toMatchObject({ payload: { spec: '3.2.0' } });
    await expect
      .poll(() => plane.data('workers'), PATIENTLY)
      .toMatchObject({ reason: 'AsExpected' });

    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
    expect(plane.watch.ever().map(isRender)).toEqual([false, true]);
    for (const pod of plane.watch.ever()) {
      expect(pod).toMatchObject({
        metadata: { ownerReferences: [expect.anything()] },
        spec: { automountServiceAccountToken: false, activeDeadlineSeconds: expect.any(Number) },
      });
    }
    expect(server.child.output).not.toContain(
      JSON.parse(plane.pullSecret).auths[plane.node.registry.host].auth,
    );
  });

  it('renders a pre-release of 4.14 with the feature-gate program of its day', async (plane, expect) => {
    const version = '4.14.0-0.nightly-2023-09-02-132842';
    const release = await installRelease(plane.node, { version });
    await plane.configMaps.patch('machine-config-server', BEFORE_4_23);
    const server = await plane.serve();
    const token = await plane.addPool('workers', motdConfig('hello'), { release });
    await ready(server, 'workers');
    const { given } = await payloadFor(server, token);
    expect(given).toMatchObject({
      version,
      gatesBy: 'cluster-config-operator',
      settings: ['Image'],
    });
  });

  it('passes on every optional input and setting', async (plane, expect) => {
    const bundle = 'made-up bundle\n';
    for (const name of ['user-ca-bundle', 'trusted-ca-bundle-managed']) {
      await plane.configMaps.create({ metadata: { name }, data: { 'ca-bundle.crt': bundle } });
    }
    await plane.configMaps.patch('machine-config-server', {
      data: { 'user-ca-bundle-config.yaml': trustSetting(bundle) },
    });
    const cloudConfig = { 'cloud.conf': '{}\n' };
    await plane.configMaps.create({ metadata: { name: 'azure-cloud-config' }, data: cloudConfig });
    const gate = plane.yamlFile({
      apiVersion: 'config.openshift.io/v1',
      kind: 'FeatureGate',
      metadata: { name: 'cluster' },
      spec: { featureSet: 'TechPreviewNoUpgrade' },
    });
    const template = plane.yamlFile({ nodeSelector: { 'kubernetes.io/os': 'linux' } });
    const release = await installRelease(plane.node, {
      components: { 'machine-config-operator': 'far.example.test/ocp/mco:1' },
    });

    const server = await plane.serve(
      ...['--platform', 'Azure', '--feature-gate-manifest', gate, '--pod-template', template],
      ...['--registry-overrides', 'far.example.test=localhost'],
    );
    const token = await plane.addPool('workers', motdConfig('hello'), {
      release: release.replace('localhost', 'far.example.test'),
      'os-stream': 'rhel-10',
      'additional-trust-bundle-hash': textHash(bundle),
      'cloud-config-hash': '346245f8',
    });
    await ready(server, 'workers');
    expect((await payloadFor(server, token)).given).toMatchObject({
      trustBundle: bundle,
      cloudConfig,
      featureSet: 'TechPreviewNoUpgrade',
      osStream: 'rhel-10',
    });
    const selectors = plane.watch.ever().map(({ spec }) => spec.nodeSelector);
    expect(selectors).toEqual(Array(2).fill({ 'kubernetes.io/os': 'linux' }));
  });

  it('renders a config that is too large for one Secret', async (plane, expect) => {
    const text = Array.from({ length: 200_000 }, (_, line) => `line-${line % 1000}.`).join('');
    const server = await plane.serve();
    const token = await plane.addPool('workers', motdConfig(text));
    await ready(server, 'workers');
    expect((await payloadFor(server, token)).files['/etc/motd'] === text).toBe(true);
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
  });

  it('asks for the newest spec when 3.2 cannot express the config', async (plane, expect) => {
    const release = await installRelease(plane.node, { version: '4.18.30' });
    const server = await plane.serve();
    const config = motdConfig('hello', { withoutKernelArguments: ['quiet'] });
    await plane.addPool('workers', config, { release });
    expect(await ready(server, 'workers')).toMatchObject({ payload: { spec: '3.4.0' } });
    expect(failuresOf(server)).toEqual([]);
  });
}
