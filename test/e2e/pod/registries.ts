import { BEFORE_4_23, pullSecretHash } from '../../support/release/inputs.ts';
import { motdConfig } from '../../support/release/machine-config.ts';
import {
  BEHIND_PROXY,
  osImages,
  PROXY_PASSWORD,
  startOsRegistry,
} from '../../support/release/os-registry.ts';
import { installRelease } from '../../support/release/release.ts';
import { secretPatch } from '../../support/token-secret.ts';
import type { ControlPlane } from './control-plane.ts';
import { failureOf, failuresOf, PATIENTLY, payloadFor, ready, type Scenario } from './scenario.ts';

const HELLO = motdConfig('hello');

/** Gives the control plane a registry of OS images, its login, and flags that turn on OSStreams before 5.0. */
async function withOsStreams(plane: ControlPlane) {
  const registry = await startOsRegistry(plane.node, plane.whenDone);
  await plane.secrets.patch(
    'pull-secret',
    secretPatch({ '.dockerconfigjson': registry.dockerConfig }),
  );
  const gate = { kind: 'FeatureGate', spec: { featureSet: 'TechPreviewNoUpgrade' } };
  return {
    registry,
    flags: ['--feature-gate-manifest', plane.yamlFile(gate)],
    trustRegistry: () =>
      plane.configMaps.create({
        metadata: { name: 'openshift-config-managed-trusted-ca-bundle' },
        data: { 'ca-bundle.crt': registry.ca },
      }),
    /** Adds a pool whose release has its OS images on `host`, and gives its token. */
    async addPool(name: string, version: string, host: string, keys = {}) {
      const release = await installRelease(plane.node, { version, components: osImages(host) });
      const hash = pullSecretHash(registry.dockerConfig);
      return plane.addPool(name, HELLO, { release, 'pull-secret-hash': hash, ...keys });
    },
  };
}

/** Mirrors, tags, and a controller that contacts a registry itself. */
export function registryScenarios(it: Scenario) {
  it("tells an unknown CA from a refused connection, and renders the default OS once the management cluster's CA appears", async (plane, expect) => {
    const { registry, addPool, trustRegistry } = await withOsStreams(plane);
    const server = await plane.serve();
    const token = await addPool('workers', '5.0.0', registry.host);
    expect(await failureOf(server, 'workers')).toMatchObject({
      code: 'StepFailed',
      message: expect.stringMatching(/unknown CA.*x509/),
    });

    await addPool('unreachable', '5.0.0', `${plane.node.address}:1`);
    expect((await failureOf(server, 'unreachable')).message).toMatch(
      /the registry refused the connection: .*connect: connection refused$/,
    );
    await plane.secrets.delete('unreachable');

    await trustRegistry();
    await ready(server, 'workers');
    const { given } = await payloadFor(server, token);
    expect(given.osImage).toBe(osImages(registry.host)['rhel-coreos-10']);
  });

  it("reaches the registry through the server's proxy, and shows its password nowhere", async (plane, expect) => {
    const { registry, addPool, trustRegistry } = await withOsStreams(plane);
    await trustRegistry();
    // The server has a kubeconfig here, so it would reach the API server through the proxy too.
    const server = await plane.serveWith({
      HTTPS_PROXY: registry.proxyUrl,
      NO_PROXY: plane.node.address,
    });
    const token = await addPool('workers', '5.0.0', BEHIND_PROXY, { 'os-stream': 'rhel-9' });
    await ready(server, 'workers');
    const { given } = await payloadFor(server, token);
    expect(given.osImage).toBe(osImages(BEHIND_PROXY)['rhel-coreos']);
    expect(JSON.stringify(plane.watch.ever()) + server.child.output).not.toContain(PROXY_PASSWORD);
  });

  it("trusts a CA from the pod template's volume on 4.21, and needs no registry on 4.22", async (plane, expect) => {
    const { registry, flags, addPool } = await withOsStreams(plane);
    await plane.configMaps.patch('machine-config-server', BEFORE_4_23);
    await plane.configMaps.create({ metadata: { name: 'our-ca' }, data: { pem: registry.ca } });
    const template = plane.yamlFile({
      env: [{ name: 'SSL_CERT_FILE', value: '/etc/our-ca/pem' }],
      volumes: [{ name: 'ca', configMap: { name: 'our-ca' } }],
      volumeMounts: [{ name: 'ca', mountPath: '/etc/our-ca' }],
    });
    const server = await plane.serve(...flags, '--pod-template', template);
    await addPool('contacts', '4.21.3', registry.host);
    await addPool('does-not', '4.22.1', BEHIND_PROXY);
    await ready(server, 'contacts');
    await ready(server, 'does-not');
    expect(failuresOf(server)).toEqual([]);
  });

  it('renders a tag from the second mirror, and follows it after one request to a new leader', async (plane, expect) => {
    const { host } = plane.node.registry;
    const tag = `${plane.namespace}/release:stable`;
    const components = { 'machine-config-operator': 'far.invalid/ocp/mco:1' };
    const mirrored = await installRelease(plane.node, { version: '4.19.1', tag, components });
    const variables = {
      OPENSHIFT_IMG_OVERRIDES: [
        `far.invalid/releases=${host}/empty`,
        `far.invalid/releases=${host}/${plane.namespace}`,
        'far.invalid/ocp=localhost/ocp',
      ].join(','),
    };
    const first = await plane.serveWith(variables);
    const release = 'far.invalid/releases/release:stable';
    const token = await plane.addPool('workers', HELLO, { release });
    await ready(first, 'workers');
    expect((await payloadFor(first, token)).given).toMatchObject({
      version: '4.19.1',
      releaseImage: mirrored,
    });
    expect(failuresOf(first)).toEqual([]);
    await first.stop();

    // The new leader learns what the tag means from another pool, just before the tag moves.
    const second = await plane.serveWith(variables);
    await plane.addPool('other', motdConfig('other'), { release });
    await ready(second, 'other');
    await installRelease(plane.node, { version: '4.19.2', tag, components });
    await second.api('POST /pools/workers/render');
    await expect
      .poll(() => payloadFor(second, token), PATIENTLY)
      .toMatchObject({ given: { version: '4.19.2' } });
  });
}
