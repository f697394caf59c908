import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it } from 'vitest';
import { Child } from '../support/child.ts';
import { pilotlight } from '../support/cli.ts';
import { bootNode } from '../support/ignition.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { canStartKubeNode, type KubeNode, startKubeNode } from '../support/node/kube-node.ts';
import { buildProductImage } from '../support/product-image.ts';
import { findPrograms, programPath } from '../support/programs.ts';
import { createInputs } from '../support/release/inputs.ts';
import { motdConfig } from '../support/release/machine-config.ts';
import { installRelease } from '../support/release/release.ts';
import { scratchDir } from '../support/scratch.ts';
import { nodePoolSecret } from '../support/token-secret.ts';
import { newChain } from '../tls/pki.ts';
import { HYPERSHIFT_VALUES } from './helm.ts';
import { newRelease, OPERATOR_PROGRAMS, type Release } from './release.ts';

const NODE_PORT = 30443;
const PATIENTLY = { timeout: 120_000, interval: 250 };
/** A machine that other work keeps busy may need many times the usual. */
const LIMIT_MS = 600_000;

const canRun =
  (await canStartKubeNode()) && (await findPrograms('buildah', 'ignition', ...OPERATOR_PROGRAMS));

describe.skipIf(!canRun)('the image and the chart on a real node', { timeout: LIMIT_MS }, () => {
  const whenDone = untilSuiteEnds();
  let node: KubeNode;
  let openshift: string;

  beforeAll(async () => {
    const archive = join(scratchDir(whenDone), 'image.tar');
    async function startNode() {
      node = await startKubeNode();
      whenDone(() => node.stop());
      openshift = await installRelease(node);
    }
    // If one fails, the other must not still be at work during the clean-up.
    const both = [buildProductImage(archive), startNode()];
    await Promise.allSettled(both);
    await Promise.all(both);
    await node.importArchive(archive);
  }, LIMIT_MS);

  const boot = (userData: string | object) =>
    bootNode(userData, { wrapper: node.command, signal: AbortSignal.timeout(PATIENTLY.timeout) });
  const motdOf = async (userData: string | object) => (await boot(userData)).read('/etc/motd');

  it('installs with default values, and its notes lead to a first fetch', async () => {
    const release = await newRelease(node, whenDone);
    const commands = (await release.deploy({})).match(/^ {2}\S.*$/gm) ?? [];
    expect(await release.shell(commands.join('\n'))).toContain('"source":"data:,hello"');
    expect(readFileSync(join(release.cwd, 'hello.ign'), 'utf8')).toContain(
      `https://pilotlight.${release.namespace}.svc/ignition`,
    );
    await release.helm('uninstall', 'pilotlight');
  });

  describe('with a pool that a pod renders', () => {
    let release: Release;
    let userData: string;
    const values = (more: object = {}) => ({
      publicUrl: `https://${node.address}:${NODE_PORT}`,
      service: { type: 'NodePort', nodePort: NODE_PORT },
      podSecurityContext: { runAsUser: 1000680000, runAsGroup: 0 },
      pools: { worker: { release: openshift, config: motdConfig('from a pod') } },
      ...more,
    });

    /** All that the server has minted or rendered, and the version of the pool's record. */
    async function kept() {
      const own = await release.secrets.list({ labelSelector: 'pilotlight.dev/kind' });
      // Each node that boots adds to the node history.
      const versions = own
        .filter(({ metadata }) => !metadata.name.startsWith('pilotlight-record-node-history-'))
        .map(({ metadata }) => `${metadata.name}@${metadata.resourceVersion}`);
      return { versions, pool: await release.data('worker') };
    }

    /** Boots one node after another in each of three lanes, until `change` has ended. */
    async function bootsDuring(change: () => Promise<void>) {
      const outcomes: string[] = [];
      let changing = true;
      async function lane() {
        while (changing) {
          const { code, log, root } = await boot(userData);
          const attempts = log.match(/attempt #\d+/g)?.length;
          const atOnce = code === 0 && root.has('/etc/motd') && attempts === 1;
          outcomes.push(atOnce ? 'booted at the first attempt' : log);
          await sleep(200);
        }
      }
      await Promise.all([change().finally(() => (changing = false)), lane(), lane(), lane()]);
      return outcomes;
    }

    beforeAll(async () => {
      release = await newRelease(node, whenDone);
      await createInputs(node.admin, release.namespace);
      await release.deploy(values(), '--server-side=true');
      userData = await release.pilotlight('user-data', 'worker');
    }, LIMIT_MS);

    it('provisions a real node through the Service', async () => {
      expect(await motdOf(userData)).toBe('from a pod');
      const status = JSON.parse(await release.pilotlight('status', 'worker', '--json'));
      expect(status).toMatchObject({ state: 'ready', renderer: 'pod' });
      expect(status).not.toHaveProperty('partial');
    });

    it('runs as any user on a read-only root, with production files only', async () => {
      const look = 'id -u; grep " / " /proc/mounts; ls -A /app';
      const seen = await release.kubectl('exec', 'deploy/pilotlight', '--', 'sh', '-c', look);
      expect(seen).toMatch(/^1000680000\n\S+ \/ \S+ ro,/);
      expect(seen.split('\n').slice(2)).toEqual(['dist', 'package.json', '']);
    });

    it('passes helm test', async () => {
      expect(await release.helm('test', 'pilotlight', '--logs')).toContain('pool worker: 200');
    });

    it('takes commands from a workstation, through a port-forward', async () => {
      const { namespace } = release;
      const env = { PATH: process.env.PATH, HOME: release.cwd, KUBECONFIG: node.adminKubeconfig };
      const forward = new Child(
        [
          await programPath('kubectl'),
          '-n',
          namespace,
          'port-forward',
          'deploy/pilotlight',
          '9091',
        ],
        { env, wrapper: node.command },
      );
      whenDone(() => forward.kill());
      await expect.poll(() => forward.output).toContain('Forwarding from');
      expect(await node.run(pilotlight('status', '--namespace', namespace))).toMatch(
        /worker +ready/,
      );
      await expect(node.run(pilotlight('status', '--namespace', 'default'))).rejects.toThrow(
        'there is no token in Secret pilotlight-admin-token of namespace default',
      );
    });

    it('replaces both replicas, fails no node, renders nothing and keeps its keys', async () => {
      const [before, old] = [await kept(), await release.replicas()];
      const outcomes = await bootsDuring(async () => {
        await release.deploy(values({ podAnnotations: { round: 'two' } }), '--server-side=true');
        const remaining = async () => (await release.replicas()).filter((one) => old.includes(one));
        await expect.poll(remaining, PATIENTLY).toEqual([]);
      });

      expect(new Set(outcomes)).toEqual(new Set(['booted at the first attempt']));
      expect(outcomes.length).toBeGreaterThan(3);
      expect(await kept()).toEqual(before);
      const replicas = await release.replicas();
      expect([old.length, replicas.length]).toEqual([2, 2]);
      const metrics = () =>
        Promise.all(
          replicas.map((name) =>
            node.admin
              .resource<string>('pods', release.namespace)
              .get(`${name}:8080/proxy/metrics`),
          ),
        );
      await expect
        .poll(async () => `${await metrics()}`, PATIENTLY)
        .toMatch(/^ign_server_leader 1/m);
      for (const text of await metrics()) expect(text).toMatch(/^\w+_cache_miss_total 0$/m);
    });

    it('brings back no revoked token, by either way of applying or by a rollback', async () => {
      await release.pilotlight('token', 'rotate', 'worker', '--grace=0');
      const { token } = await release.data('worker');
      const { pools } = values();
      const annotated = { worker: { ...pools.worker, annotations: { team: 'a' } } };
      const changed = values({ podAnnotations: { round: 'two' }, pools: annotated });

      for (const way of ['--server-side=true', '--server-side=false']) {
        await release.deploy(changed, way);
        expect((await release.secrets.get('worker')).metadata.annotations).toHaveProperty('team');
        await release.helm('rollback', 'pilotlight', '2', way);
        expect(await release.data('worker')).toMatchObject({ token, reason: 'AsExpected' });
      }
      expect(await motdOf(await release.pilotlight('user-data', 'worker'))).toBe('from a pod');
      expect(await boot(userData)).toMatchObject({ code: 1 });
      await release.helm('uninstall', 'pilotlight');
    });
  });

  it("stands in behind HyperShift's Service, with given credentials and RBAC login", async () => {
    const release = await newRelease(node, whenDone);
    const { namespace, secrets } = release;
    const servername = `ignition-server.${namespace}.svc`;
    const { ca, pair } = await newChain([servername]);
    const secret = (name: string, stringData: object) =>
      secrets.create({ metadata: { name }, stringData });
    await Promise.all([
      secret('ignition-server', { 'tls.crt': pair.cert, 'tls.key': pair.key }),
      secret('root-ca', { 'ca.crt': ca }),
      secret('admin', { token: 'a-made-up-admin-token' }),
      secrets.create(nodePoolSecret('token-a', motdConfig('hosted'), { token: 'of-a-node' })),
      release.kubectl('create', 'priorityclass', 'hypershift-control-plane', '--value=1000'),
      release.kubectl('create', 'service', 'clusterip', 'ignition-server', '--tcp=443:9090'),
    ]);
    const admin = { existingSecret: 'admin', rbacLogin: true };
    await release.deploy({ replicas: 1, admin }, HYPERSHIFT_VALUES);

    const { spec } = await node.admin
      .resource<{ spec: { clusterIP: string } }>('services', namespace)
      .get('ignition-server');
    const statusFor = async (token: string) => {
      const headers = { authorization: `Bearer ${btoa(token)}` };
      const url = `https://${spec.clusterIP}/ignition`;
      const response = await node.fetch(url, { ca, servername, headers });
      await response.body?.cancel();
      return response.status;
    };
    await expect.poll(() => statusFor('of-a-node'), PATIENTLY).toBe(200);
    expect(await statusFor('unknown')).toBe(511);
    expect(await release.pilotlight('status')).toMatch(/token-a +ready/);
  });
});
