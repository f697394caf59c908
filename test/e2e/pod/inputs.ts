import { dnsSetting, kubeconfigSecret, pullSecretHash } from '../../support/release/inputs.ts';
import { motdConfig } from '../../support/release/machine-config.ts';
import { secretPatch } from '../../support/token-secret.ts';
import { isRender } from './pod-watch.ts';
import { failureOf, PATIENTLY, payloadFor, ready, type Scenario } from './scenario.ts';

/** Which changes to a namespace lead to a render, and what is served meanwhile. */
export function inputScenarios(it: Scenario) {
  it('renders from the live pull secret when its hash never catches up', async (plane, expect) => {
    const server = await plane.serve();
    const token = await plane.addPool('workers', motdConfig('hello'), {
      'pull-secret-hash': pullSecretHash('as it was before an edit'),
    });
    expect(await failureOf(server, 'workers')).toMatchObject({ code: 'InputPending' });
    expect(plane.watch.ever()).toEqual([]);

    await ready(server, 'workers');
    const { files } = await payloadFor(server, token);
    expect(files['/var/lib/kubelet/config.json']).toBe(plane.pullSecret);
    expect((await server.pool('workers')).payload.warnings.join()).toContain('pull-secret');
  });

  it('renders again for a changed input, and for nothing else', async (plane, expect) => {
    const server = await plane.serve();
    const token = await plane.addPool('workers', motdConfig('hello'));
    await ready(server, 'workers');
    const served = () => payloadFor(server, token);

    const labelled = { metadata: { labels: { touched: 'yes' } } };
    await plane.configMaps.create({ metadata: { name: 'unrelated' }, data: { a: 'b' } });
    await plane.configMaps.patch('machine-config-server', labelled);
    await plane.secrets.patch('pull-secret', labelled);
    await plane.secrets.patch('bootstrap-kubeconfig', secretPatch({ note: 'not an input' }));
    await plane.secrets.patch('workers', secretPatch({ 'release-version': '4.19.1' }));
    await plane.addPool('twin', motdConfig('hello'));
    await ready(server, 'twin');

    // The server has seen all of the above by the time it has seen these two.
    await plane.configMaps.patch('machine-config-server', {
      data: { 'cluster-dns-02-config.yaml': dnsSetting('moved.example.test') },
    });
    await expect
      .poll(served, PATIENTLY)
      .toMatchObject({ given: { baseDomain: 'moved.example.test' } });
    await plane.secrets.patch('bootstrap-kubeconfig', secretPatch({ kubeconfig: 'renewed' }));
    await expect
      .poll(served, PATIENTLY)
      .toMatchObject({ files: { '/etc/kubernetes/kubeconfig': 'renewed' } });

    expect(plane.watch.ever().map(isRender)).toEqual([false, true, true, true]);
  });

  it('keeps the old payload while an input lags, across a restart', async (plane, expect) => {
    const first = await plane.serve();
    const token = await plane.addPool('workers', motdConfig('hello'));
    await ready(first, 'workers');
    const before = await payloadFor(first, token);

    await plane.secrets.patch('workers', secretPatch({ 'hc-configuration-hash': '0badcafe' }));
    expect(await failureOf(first, 'workers')).toMatchObject({
      code: 'InputPending',
      message: expect.stringContaining('machine-config-server'),
    });
    expect(await payloadFor(first, token)).toEqual(before);
    await first.stop();

    const second = await plane.serve();
    expect(await payloadFor(second, token)).toEqual(before);
    expect(await failureOf(second, 'workers')).toMatchObject({ code: 'InputPending' });
    expect(await second.pool('workers')).toMatchObject({ state: 'stale' });
    expect(plane.watch.ever().filter(isRender)).toHaveLength(1);

    await plane.configMaps.patch('machine-config-server', {
      data: {
        'configuration-hash': '0badcafe',
        'cluster-dns-02-config.yaml': dnsSetting('caught-up.example.test'),
      },
    });
    await expect
      .poll(() => payloadFor(second, token), PATIENTLY)
      .toMatchObject({ given: { baseDomain: 'caught-up.example.test' } });
  });

  it('names each missing input, and renders when the last appears', async (plane, expect) => {
    await plane.secrets.delete('bootstrap-kubeconfig');
    const server = await plane.serve();
    await plane.addPool('workers', motdConfig('hello'));
    const failure = () => failureOf(server, 'workers');
    const missing = (name: string) => ({
      code: 'InputMissing',
      message: expect.stringContaining(name),
    });
    expect(await failure()).toMatchObject(missing('bootstrap-kubeconfig'));

    // The real operator would accept this silently.
    const setSigner = (text: string | null) =>
      plane.configMaps.patch('machine-config-server', { data: { 'signer-ca.crt': text } });
    await setSigner(null);
    await plane.secrets.create(kubeconfigSecret());
    await expect.poll(failure, PATIENTLY).toMatchObject(missing('signer-ca.crt'));

    await setSigner('signer');
    await ready(server, 'workers');
  });
}
