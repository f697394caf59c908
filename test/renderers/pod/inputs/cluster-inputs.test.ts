import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { SHIPPED_RULES, useApiServer } from '../../../support/cluster.ts';
import { kubeconfigSecret, trustSetting } from '../../../support/release/inputs.ts';
import { scratchDir } from '../../../support/scratch.ts';
import { newNamespace, source } from '../namespace.ts';

const api = useApiServer();

/** The key of a plan, or else why there is none. */
function outcome(plan: () => { key: string }): string {
  try {
    return plan().key;
  } catch (error) {
    return `${(error as { code: string }).code}: ${(error as Error).message}`;
  }
}
const KEY = /^[\da-f]{64}$/;

describe('the render key', () => {
  it('changes with each input, and is the same on another replica', async () => {
    const { open, secrets, configMaps } = await newNamespace(api());
    const cloud = { metadata: { name: 'azure-cloud-config' }, data: { 'cloud.conf': 'a' } };
    await configMaps.create(cloud);
    const path = join(scratchDir(), 'gate.yaml');
    const options = { platform: 'Azure', featureGateFile: { path, text: 'kind: FeatureGate' } };
    const { plan } = await open(options);

    const keys = new Set(
      [
        {},
        { release: 'other.test/a:1' },
        { config: Buffer.from('#') },
        { osStream: 'rhel-10' },
      ].map((changes) => plan(source(changes)).key),
    );
    expect(keys.size).toBe(4);
    for (const edit of [
      () => secrets.patch('pull-secret', { stringData: { '.dockerconfigjson': '{ }' } }),
      () => secrets.patch('bootstrap-kubeconfig', { stringData: { kubeconfig: 'new' } }),
      () => configMaps.patch('machine-config-server', { data: { 'root-ca.crt': 'new' } }),
      () => configMaps.patch('azure-cloud-config', { data: { 'cloud.conf': 'b' } }),
      () =>
        configMaps.create({ metadata: { name: 'user-ca-bundle' }, data: { 'ca-bundle.crt': 'a' } }),
      () => writeFileSync(path, (options.featureGateFile.text = 'kind: FeatureGate\nspec: {}')),
    ]) {
      await edit();
      await expect.poll(() => keys.has(plan().key)).toBe(false);
      keys.add(plan().key);
    }
    expect((await open(options)).plan().key).toBe(plan().key);
  });

  it('changes with the mirror of a tag, but not with that of a digest', async () => {
    const { open } = await newNamespace(api());
    const direct = await open();
    const mirrored = await open({ overrides: [['registry.test', 'mirror.test']] });
    const tagged = source({ release: 'registry.test/release:4' });
    expect(mirrored.plan().key).toBe(direct.plan().key);
    expect(mirrored.plan(tagged).key).not.toBe(direct.plan(tagged).key);
  });

  it('changes with the content of the copied trust bundle, but not with its metadata', async () => {
    const { open, configMaps } = await newNamespace(api());
    async function keyWith(resourceVersion: string, bundle: string) {
      const copy = { metadata: { resourceVersion }, data: { 'ca-bundle.crt': bundle } };
      const data = { 'user-ca-bundle-config.yaml': JSON.stringify(copy) };
      await configMaps.patch('machine-config-server', { data });
      return (await open()).plan().key;
    }
    const key = await keyWith('1', 'a');
    expect(await keyWith('2', 'a')).toBe(key);
    expect(await keyWith('2', 'b')).not.toBe(key);
  });

  it('is not planned anew for labels, or for objects that are no input', async () => {
    const { open, secrets, configMaps } = await newNamespace(api());
    const { plan, changes } = await open();
    const labelled = { metadata: { labels: { a: 'b' } } };
    await configMaps.patch('machine-config-server', labelled);
    await configMaps.create({ metadata: { name: 'azure-cloud-config' }, data: { a: 'b' } });
    await secrets.create({ metadata: { name: 'other' } });
    await secrets.patch('bootstrap-kubeconfig', labelled);

    // Each watch delivers in order, so these come after all of the above.
    await configMaps.delete('machine-config-server');
    await expect.poll(() => outcome(plan)).toContain('machine-config-server');
    await secrets.delete('bootstrap-kubeconfig');
    await expect.poll(() => outcome(plan)).toContain('bootstrap-kubeconfig');
    expect(changes()).toBe(2);
  });
});

describe('a plan', () => {
  it('names the object or key that is absent, until it appears', async () => {
    const { open, secrets, configMaps } = await newNamespace(api());
    await secrets.delete('bootstrap-kubeconfig');
    await configMaps.patch('machine-config-server', { data: { 'signer-ca.crt': null } });
    const { plan } = await open();
    expect(outcome(plan)).toBe('InputMissing: Secret bootstrap-kubeconfig does not exist');
    await secrets.create(kubeconfigSecret());
    await expect
      .poll(() => outcome(plan))
      .toBe('InputMissing: ConfigMap machine-config-server has no key signer-ca.crt');
  });

  it('waits for the server config, the cloud config and the copy of the trust bundle', async () => {
    const { open, configMaps } = await newNamespace(api());
    await configMaps.create({ metadata: { name: 'openstack-cloud-config' }, data: { a: '' } });
    const { plan } = await open({ platform: 'OpenStack' });
    const given = (hashes: object) => outcome(() => plan(source({ hashes })));
    expect(given({ configuration: 'abc' })).toMatch(/^InputPending.*has 77074ba4, expected abc/);
    expect(given({ cloudConfig: 'abc' })).toMatch(/^InputPending.*hash mismatch/);
    expect(given({ configuration: '77074ba4', cloudConfig: '2ef3db0c' })).toBe(given({}));

    const data = { 'ca-bundle.crt': 'new' };
    await configMaps.create({ metadata: { name: 'trusted-ca-bundle-managed' }, data });
    await expect.poll(() => given({})).toMatch(/^InputPending.*trusted-ca-bundle-managed/);
    const copy = { 'user-ca-bundle-config.yaml': trustSetting('new') };
    await configMaps.patch('machine-config-server', { data: copy });
    await expect.poll(() => given({})).toMatch(KEY);
  });

  it('overrules a hash that is written once after a minute, and a restart waits no longer', async () => {
    const { open, lines } = await newNamespace(api());
    const { plan, changes } = await open();
    const old = (hashes: object) => source({ hashes, createdAt: 0 });
    const edited = old({ pullSecret: 'before' });
    expect(outcome(() => plan(edited))).toMatch(/^InputPending: Secret pull-secret does not match/);

    const newer = source({ hashes: { trustBundle: 'next' }, createdAt: Date.now() - 60_000 });
    expect(outcome(() => plan({ ...newer, createdAt: Date.now() }))).toMatch(/^InputPending/);
    const before = changes();
    if (!KEY.test(outcome(() => plan(newer)))) await expect.poll(changes).toBeGreaterThan(before);
    await expect.poll(() => outcome(() => plan(newer))).toBe(plan().key);

    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 61_000 });
    onTestFinished(() => void vi.useRealTimers());
    expect((await open()).plan(edited).key).toBe(plan().key);
    expect(lines.filter(({ msg }) => msg === 'using the live object')).toHaveLength(2);
  });

  it('refuses a release that is no image reference', async () => {
    const { plan } = await (await newNamespace(api())).open();
    expect(outcome(() => plan(source({ release: 'a\n$(b)' })))).toMatch(/^InvalidConfig/);
  });
});

it('names each right that the Role lacks, and goes on once it is granted', async () => {
  const { open, resource, account } = await newNamespace(api(), SHIPPED_RULES.store);
  const { plan, render } = await open();
  expect(outcome(plan)).toBe("InputMissing: the server's Role lacks: list configmaps");

  const more = {
    apiGroups: [''],
    resources: ['configmaps', 'pods'],
    verbs: ['get', 'list', 'watch'],
  };
  const rules = [...(SHIPPED_RULES.store ?? []), more];
  await resource('rbac.authorization.k8s.io/v1/roles').patch(account.name, { rules });
  await expect.poll(() => outcome(plan)).toMatch(KEY);
  await expect(render().result).rejects.toThrow('lacks: create pods, delete pods, get pods/log');
});
