import { pullSecretHash } from '../../support/release/inputs.ts';
import { motdConfig } from '../../support/release/machine-config.ts';
import { installRelease } from '../../support/release/release.ts';
import { secretPatch } from '../../support/token-secret.ts';
import { HOLD_PORT } from './control-plane.ts';
import { isRender } from './pod-watch.ts';
import { failureOf, failuresOf, PATIENTLY, ready, type Scenario } from './scenario.ts';

const HELLO = motdConfig('hello');

/** Renders that cannot succeed, and what each says. */
export function failureScenarios(it: Scenario) {
  it('times out with the stage that it was in, and removes the pod', async (plane, expect) => {
    const server = await plane.serve('--render-timeout', '15s');
    await plane.addPool('workers', motdConfig('hello', { holdOnPort: HOLD_PORT }));
    await expect
      .poll(() => failureOf(server, 'workers'), PATIENTLY)
      .toMatchObject({ code: 'Timeout' });

    // The stage is the controller's, unless the machine is busy.
    const { stage, cause } = failuresOf(server).find(({ code }) => code === 'Timeout') ?? {};
    expect(cause).toMatch(new RegExp(`within 15s.* after \\d+m?s in stage ${stage}`));
    await plane.secrets.delete('workers');
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
    expect(plane.watch.mostLive()).toBe(1);
  });

  it('names the image and the Secret when a pull is refused, until that is mended', async (plane, expect) => {
    const setPullSecret = (text: string) =>
      plane.secrets.patch('pull-secret', secretPatch({ '.dockerconfigjson': text }));
    const wrong = plane.node.registry.dockerConfig('wrong');
    await setPullSecret(wrong);
    const release = await installRelease(plane.node, { pushed: true });
    const server = await plane.serve();
    await plane.addPool('workers', HELLO, { release, 'pull-secret-hash': pullSecretHash(wrong) });

    const { code, message } = await failureOf(server, 'workers');
    expect(code).toBe('ImagePullDenied');
    expect(message).toContain(release);
    expect(message).toContain('pull-secret');

    await setPullSecret(plane.pullSecret);
    await plane.secrets.patch(
      'workers',
      secretPatch({ 'pull-secret-hash': pullSecretHash(plane.pullSecret) }),
    );
    await ready(server, 'workers');
  });

  it('gives the reason of the kubelet for an image that cannot be pulled', async (plane, expect) => {
    const absent = `${plane.node.registry.host}/ocp/absent:1`;
    const lacking = await installRelease(plane.node, {
      components: { 'machine-config-operator': absent },
    });
    const server = await plane.serve();
    await plane.addPool('no-release', HELLO, { release: absent });
    await plane.addPool('no-component', HELLO, { release: lacking });
    await plane.addPool('no-registry', HELLO, { release: 'registry.invalid/ocp/release:1' });

    for (const [pool, reason] of [
      ['no-release', /ocp\/absent:1.*not found/],
      ['no-component', /ocp\/absent:1.*not found/],
      ['no-registry', /lookup registry\.invalid/],
    ] as const) {
      expect(await failureOf(server, pool)).toMatchObject({
        code: 'ImagePullFailed',
        message: expect.stringMatching(reason),
      });
    }
  });

  it('refuses a release before 4.14 without running it', async (plane, expect) => {
    const release = await installRelease(plane.node, { version: '4.13.9' });
    const server = await plane.serve();
    await plane.addPool('workers', HELLO, { release });
    expect((await failureOf(server, 'workers')).message).toMatch(/4\.13\.9.*4\.14/);
    expect(plane.watch.ever().filter(isRender)).toEqual([]);
  });

  it('passes on the message of a quota, and renders once that is lifted', async (plane, expect) => {
    const quotas = plane.node.admin.resource('resourcequotas', plane.namespace);
    await quotas.create({ metadata: { name: 'no-pods' }, spec: { hard: { pods: '0' } } });
    await expect.poll(() => quotas.get('no-pods'), PATIENTLY).toHaveProperty('status.used');
    const server = await plane.serve();
    await plane.addPool('workers', HELLO);
    expect(await failureOf(server, 'workers')).toMatchObject({
      code: 'Unschedulable',
      message: expect.stringContaining('exceeded quota: no-pods'),
    });
    await quotas.delete('no-pods');
    await ready(server, 'workers');
  });

  it('passes on the message of admission', async (plane, expect) => {
    const asRoot = plane.yamlFile({ securityContext: { runAsUser: 0 } });
    const server = await plane.serve('--pod-template', asRoot);
    await plane.addPool('workers', HELLO);
    expect(await failureOf(server, 'workers')).toMatchObject({
      code: 'Unschedulable',
      message: expect.stringContaining('violates PodSecurity'),
    });
  });

  it('shows why a pod waits for a node, and fails with that at the deadline', async (plane, expect) => {
    const nowhere = plane.yamlFile({ nodeSelector: { rack: 'none' } });
    const server = await plane.serve('--pod-template', nowhere, '--render-timeout', '5s');
    await plane.addPool('workers', HELLO);
    const reason = expect.stringContaining("didn't match Pod's node affinity/selector");
    await expect
      .poll(async () => (await server.pool('workers')).stages, PATIENTLY)
      .toContainEqual({ name: expect.any(String), detail: reason, startedAt: expect.any(String) });
    await expect
      .poll(() => failureOf(server, 'workers'), PATIENTLY)
      .toMatchObject({ code: 'Unschedulable', message: reason });
  });

  it('gives the step and its fatal line when a program fails', async (plane, expect) => {
    const server = await plane.serve();
    await plane.addPool('broken', 'kind: [unclosed');
    await plane.addPool('chatty', motdConfig('hello', { failWith: 'the last straw' }));
    await plane.addPool(
      'inexpressible',
      motdConfig('hello', { withoutKernelArguments: ['inexpressible'] }),
    );

    for (const [pool, line] of [
      ['broken', /machine-config-controller.*error parsing manifests from .*custom\.yaml/],
      ['chatty', /machine-config-controller.*the last straw$/],
      ['inexpressible', /machine-config-server.*no spec can express this/],
    ] as const) {
      expect(await failureOf(server, pool)).toMatchObject({
        code: 'InvalidConfig',
        message: expect.stringMatching(line),
      });
    }
    await expect
      .poll(() => plane.data('chatty'), PATIENTLY)
      .toMatchObject({
        reason: 'InvalidConfig',
        message: expect.stringContaining('the last straw'),
      });
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
  });

  it('does not blame the config for what the operator refuses', async (plane, expect) => {
    await plane.configMaps.patch('machine-config-server', {
      data: { 'cluster-network-02-config.yaml': 'kind: Mistake' },
    });
    const server = await plane.serve();
    await plane.addPool('workers', HELLO);
    expect(await failureOf(server, 'workers')).toMatchObject({
      code: 'StepFailed',
      message: expect.stringMatching(/machine-config-operator.*expected a Network/),
    });
  });

  it('says so when a step runs out of memory', async (plane, expect) => {
    const tight = plane.yamlFile({ resources: { limits: { memory: '200Mi' } } });
    const server = await plane.serve('--pod-template', tight);
    await plane.addPool('workers', motdConfig('hello', { useMebibytes: 400 }));
    expect(await failureOf(server, 'workers')).toMatchObject({
      code: 'StepFailed',
      message: expect.stringMatching(/machine-config-controller.*memory/),
    });
  });
}
