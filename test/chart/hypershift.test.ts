import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it } from 'vitest';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import { newCluster, useApiServer } from '../support/cluster.ts';
import { saying, wordIn } from '../support/configs.ts';
import { defineKind } from '../support/custom-kind.ts';
import { findPrograms } from '../support/programs.ts';
import { nodePoolSecret, secretPatch } from '../support/token-secret.ts';
import { HYPERSHIFT_VALUES, render } from './helm.ts';

/** The figure in docs/hypershift.md is measured over a longer time. */
const IDLE_SECONDS = Number(process.env.IDLE_SECONDS ?? 30);
const HYPERSHIFT = 'hypershift.openshift.io/v1beta1';
const MONITORING = 'monitoring.coreos.com/v1';

describe.skipIf(!(await findPrograms('helm', ...API_SERVER_PROGRAMS)))('HyperShift values', () => {
  const api = useApiServer();
  beforeAll(async () => {
    await defineKind(api(), HYPERSHIFT, 'HostedControlPlane');
    await defineKind(api(), MONITORING, 'PodMonitor');
  });

  /** A control plane's namespace, with the chart's Role, and the flags that need no pod. */
  async function setUp(version: string) {
    const objects = await render({}, HYPERSHIFT_VALUES);
    const cluster = await newCluster(api(), objects['Role/pilotlight'].rules);
    const args = (
      objects['Deployment/pilotlight'].spec.template.spec.containers[0].args as string[]
    ).filter((arg) => !/^serve$|addr=|=\/etc\/|^--shutdown-/.test(arg));
    const planes = api().admin.resource(`${HYPERSHIFT}/hostedcontrolplanes`, cluster.namespace);
    await planes.create({
      apiVersion: HYPERSHIFT,
      kind: 'HostedControlPlane',
      metadata: { name: 'a' },
    });
    const upgrade = (version: string) =>
      planes.patch('a/status', { status: { versionStatus: { desired: { version } } } });
    await upgrade(version);
    await cluster.secrets.create(
      nodePoolSecret('worker', saying('first'), {}, { upgradeType: 'InPlace' }),
    );
    return { ...cluster, args, upgrade };
  }

  it(
    'keep two idle replicas under 0.3 requests a second, and hand over at a clean stop',
    { timeout: (IDLE_SECONDS + 120) * 1000 },
    async () => {
      const { args, serve, requests, secrets } = await setUp('4.18.30');
      const leader = await serve({ args });
      await leader.until('worker');
      const follower = await serve({ args });
      await follower.until('worker');
      await expect.poll(() => requests({ verb: 'watch', resource: 'leases' })).toHaveLength(2);

      const before = (await requests()).length;
      await sleep(IDLE_SECONDS * 1000);
      const idle = (await requests()).slice(before).map((one) => `${one.verb} ${one.resource}`);
      if (process.env.IDLE_SECONDS) console.log(idle.length, idle.sort().join(', '));
      expect(idle).toContain('patch leases');
      expect(idle.length / IDLE_SECONDS, idle.join(', ')).toBeLessThanOrEqual(0.3);

      await leader.stop('SIGTERM');
      await secrets.create(nodePoolSecret('new', saying('new')));
      // Waiting for the Lease to expire would take at least 44 s.
      await expect.poll(() => follower.renders(), { timeout: 30_000 }).toBe(1);
    },
  );

  it("keep an in-place payload, in the encoding of the control plane's release", async () => {
    const { args, serve, secrets, data, upgrade } = await setUp('4.15.9');
    const server = await serve({ args });
    await server.until('worker');
    const { payload, token } = await data('worker');
    expect(wordIn(Buffer.from(payload))).toBe('first');

    await secrets.patch('worker', secretPatch({ config: saying('second') }));
    await expect.poll(async () => wordIn((await server.fetch(token)).bytes)).toBe('second');
    expect((await data('worker')).payload).toBe(payload);

    await server.stop('SIGTERM');
    await upgrade('4.16.50');
    await serve({ args });
    await expect.poll(async () => (await data('worker')).payload).toMatch(/^H4sI/);
    expect(`${gunzipSync(Buffer.from((await data('worker')).payload, 'base64'))}`).toBe(payload);
  });

  it.each([
    ['4.14 to 4.19', { 'hypershift.openshift.io/control-plane-component': 'ignition-server' }],
    ['4.20 and later', {}],
  ])('get each replica scraped once on %s', async (_, labels) => {
    const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }];
    const { namespace, account } = await newCluster(api(), rules);
    const podMetricsEndpoints = [
      { port: 'metrics', relabelings: [{ targetLabel: '_id', replacement: 'cluster' }] },
    ];
    const original = await api()
      .admin.resource(`${MONITORING}/podmonitors`, namespace)
      .create({
        apiVersion: MONITORING,
        kind: 'PodMonitor',
        metadata: { name: 'ignition-server' },
        spec: {
          selector: { matchLabels: { app: 'ignition-server', ...labels } },
          podMetricsEndpoints,
        },
      });
    const cluster = [`--kubeconfig=${await api().kubeconfig(account)}`, `--namespace=${namespace}`];
    const objects = await render({}, HYPERSHIFT_VALUES, '--dry-run=server', ...cluster);

    const pod = objects['Deployment/pilotlight'].spec.template.metadata.labels;
    const scraping = [original, objects['PodMonitor/pilotlight']].filter(
      (monitor) =>
        monitor &&
        Object.entries(monitor.spec.selector.matchLabels).every(([key, is]) => pod[key] === is),
    );
    expect(scraping).toMatchObject([{ spec: { podMetricsEndpoints } }]);
  });

  it('make a plain PodMonitor without a cluster, if the kind exists', async () => {
    const monitor = async (...flags: string[]) =>
      (await render({}, HYPERSHIFT_VALUES, ...flags))['PodMonitor/pilotlight'];
    expect(await monitor()).toBeUndefined();
    expect(await monitor(`--api-versions=${MONITORING}`)).toMatchObject({
      spec: { podMetricsEndpoints: [{ port: 'metrics' }] },
    });
  });
});
