import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { POD_LABELS } from '../../src/renderers/pod/spec/labels.ts';
import { SERVER_PORT } from '../../src/renderers/pod/spec/steps.ts';
import { parseTemplate } from '../../src/renderers/pod/spec/template.ts';
import { flagName } from '../../src/settings/flags.ts';
import { SERVE_FLAGS } from '../../src/settings/serve.ts';
import { SHIPPED_RULES } from '../support/cluster.ts';
import { findPrograms } from '../support/programs.ts';
import { dataOf } from '../support/token-secret.ts';
import { CHART, helmAlone, HYPERSHIFT_VALUES, render, valuesFlag } from './helm.ts';

const PUBLIC_URL = 'https://boot.example.test';
const CERT_MANAGER = { enabled: true, issuerRef: { kind: 'ClusterIssuer', name: 'ours' } };
const EVERYTHING = {
  publicUrl: PUBLIC_URL,
  machines: { csv: 'name,pool\n' },
  ignitionPools: { namespaceSelector: 'team', namespaces: ['a'] },
  networkBoot: { enabled: true, url: 'http://192.0.2.2' },
  pools: { worker: { config: { ignition: { version: '3.2.0' } } } },
  tls: { certManager: CERT_MANAGER },
  admin: { existingSecret: 'admin', rbacLogin: true },
  ingress: { enabled: true },
  route: { enabled: true },
  renderPods: { template: { labels: { team: 'a' } }, featureGate: { featureSet: 'Custom' } },
};

type Objects = Awaited<ReturnType<typeof render>>;
const podOf = (objects: Objects) => objects['Deployment/pilotlight'].spec.template;
const argsOf = (objects: Objects): string[] => podOf(objects).spec.containers[0].args;

describe.skipIf(!(await findPrograms('helm')))('the chart', () => {
  it('passes helm lint, as it is, for HyperShift and with everything on', async () => {
    for (const flags of [[], [HYPERSHIFT_VALUES], [valuesFlag(EVERYTHING)]]) {
      expect(await helmAlone('lint', '--strict', CHART, ...flags)).toContain('0 chart(s) failed');
    }
  });

  it("gives network boot a Service of its own, which keeps the machines' addresses", async () => {
    const service = { loadBalancerSourceRanges: ['192.0.2.0/24'] };
    const objects = await render({ networkBoot: { ...EVERYTHING.networkBoot, service } });
    expect(argsOf(objects)).toEqual(
      expect.arrayContaining(['--boot-addr=0.0.0.0:9092', '--boot-url=http://192.0.2.2']),
    );
    expect(podOf(objects).spec.containers[0].ports).toContainEqual({
      name: 'boot',
      containerPort: 9092,
    });
    expect(objects['Service/pilotlight-boot'].spec).toMatchObject({
      ...service,
      externalTrafficPolicy: 'Local',
      ports: [{ port: 80, targetPort: 'boot' }],
    });
  });

  it("has the package's version", () => {
    const { version, appVersion } = parse(readFileSync(join(CHART, 'Chart.yaml'), 'utf8'));
    expect([version, appVersion]).toEqual([manifest.version, manifest.version]);
  });

  it('makes by default no Secret, nothing cluster-wide and nothing that needs a CRD', async () => {
    expect(Object.keys(await render({}, '--skip-tests', '--include-crds')).sort()).toEqual([
      'Deployment/pilotlight',
      'NetworkPolicy/pilotlight',
      'PodDisruptionBudget/pilotlight',
      'Role/pilotlight',
      'RoleBinding/pilotlight',
      'Service/pilotlight',
      'Service/pilotlight-internal',
      'ServiceAccount/pilotlight',
    ]);
  });

  it('renders the same each time, so that a sync changes nothing', async () => {
    expect(await render(EVERYTHING)).toEqual(await render(EVERYTHING));
  });

  it('gives the server only flags that it has', async () => {
    const [, ...flags] = argsOf(await render(EVERYTHING));
    expect(Object.keys(SERVE_FLAGS).map(flagName)).toEqual(
      expect.arrayContaining(flags.map((flag) => flag.split('=')[0])),
    );
  });

  it('mounts an inventory from the values or from a ConfigMap, and stores templates', async () => {
    const sourcesOf = (objects: Objects) => podOf(objects).spec.volumes[0].projected.sources;
    const csv = 'name,pool,rack\r\nw-1,worker,007\r\n';
    const worker = { config: '{}', templates: { 'a.ign.tpl': '{{ .rack }}' } };
    const inline = await render({ machines: { csv }, pools: { worker } });
    expect(dataOf(inline['Secret/pilotlight-machines'])).toEqual({ 'machines.csv': csv });
    expect(dataOf(inline['Secret/worker'])).toMatchObject(worker.templates);
    expect(argsOf(inline)).toContain('--machines=/etc/pilotlight/machines/machines.csv');
    const items = [{ key: 'machines.csv', path: 'machines/machines.csv' }];
    expect(sourcesOf(inline)).toEqual([{ secret: { name: 'pilotlight-machines', items } }]);

    const own = await render({ machines: { existingConfigMap: 'ours' } });
    expect(sourcesOf(own)).toEqual([{ configMap: { name: 'ours', items } }]);
    await expect(render({ machines: { csv, yaml: '[]' } })).rejects.toThrow('give only one');
  });

  it('passes on variables to the server, and variables and volumes to render pods', async () => {
    const env = [{ name: 'HTTPS_PROXY', valueFrom: { secretKeyRef: { name: 'a', key: 'b' } } }];
    const volumes = [{ name: 'ca', configMap: { name: 'ca' } }];
    const template = { env, volumes, volumeMounts: [{ name: 'ca', mountPath: '/ca' }] };
    const objects = await render({ env, renderPods: { template } });
    expect(podOf(objects).spec.containers[0].env).toContainEqual(env[0]);
    const text = objects['ConfigMap/pilotlight'].data['pod-template.yaml'];
    expect(parseTemplate(text)).toEqual(template);
  });

  it('passes on further flags of every type', async () => {
    const flags = { hold: '2s', 'cache-size': 33554432, 'trust-proxy': true, welcome: false };
    expect(argsOf(await render({ flags })).slice(-3)).toEqual([
      '--cache-size=33554432',
      '--hold=2s',
      '--trust-proxy',
    ]);
  });

  it("adds further hosts to the Service's names in the certificate", async () => {
    const args = argsOf(await render({ flags: { 'cert-hosts': 'a.test,b.test' } }));
    expect(args.filter((arg) => arg.startsWith('--cert-hosts='))).toEqual([
      expect.stringMatching(/,pilotlight\.boot\.svc,.*,a\.test,b\.test$/),
    ]);
  });

  it('keeps an image tag that is a long number as it is', async () => {
    const { spec } = podOf(await render({ image: { tag: 20260131 } }));
    expect(spec.containers[0].image).toBe('pilotlight:20260131');
  });

  it('gives a node port only to a Service that can have one', async () => {
    const portOf = async (type: string) =>
      (await render({ service: { type, nodePort: 30443 } }))['Service/pilotlight'].spec.ports[0];
    expect(await portOf('NodePort')).toHaveProperty('nodePort', 30443);
    expect(await portOf('ClusterIP')).not.toHaveProperty('nodePort');
  });

  it('lets a replica finish its downloads before it is killed', async () => {
    const objects = await render({ shutdown: { delaySeconds: 30, timeoutSeconds: 100 } });
    expect(argsOf(objects)).toEqual(
      expect.arrayContaining(['--shutdown-delay=30s', '--shutdown-timeout=100s']),
    );
    expect(podOf(objects).spec.terminationGracePeriodSeconds).toBeGreaterThan(130);
  });

  it('grants only the rules that the chosen features need', async () => {
    const rules = async (renderPods: object) =>
      (await render({ renderPods }))['Role/pilotlight'].rules;
    const all = [...SHIPPED_RULES.store, ...SHIPPED_RULES.pods];
    expect(await rules({ enabled: false })).toEqual(SHIPPED_RULES.store);
    expect(await rules({ hostedControlPlane: true })).toEqual(all);
    expect(await rules({})).toEqual(all.filter((rule) => !/hypershift/.test(`${rule.apiGroups}`)));
  });

  it('lets only the server reach render pods', async () => {
    const objects = await render();
    const { matchLabels } = objects['Deployment/pilotlight'].spec.selector;
    expect(objects['NetworkPolicy/pilotlight'].spec).toEqual({
      podSelector: { matchLabels: POD_LABELS },
      policyTypes: ['Ingress'],
      ingress: [
        {
          from: [{ podSelector: { matchLabels } }],
          ports: [{ protocol: 'TCP', port: SERVER_PORT }],
        },
      ],
    });
    expect(objects['Pod/pilotlight-test'].metadata.labels).not.toMatchObject(matchLabels);
  });

  it('makes a Secret with no token of each pool', async () => {
    const config = { storage: { files: [{ mode: 420, path: '/<a>' }] }, size: 10_000_000 };
    const pools = { a: { config }, b: { config: 'as: typed\n', release: 'ocp:1' } };
    const objects = await render({ pools });
    expect(Object.keys(objects['Secret/a'].data)).toEqual(['config']);
    expect(JSON.parse(dataOf(objects['Secret/a']).config ?? '')).toEqual(config);
    expect(dataOf(objects['Secret/b'])).toEqual(pools.b);
  });

  it('publishes the host of the public URL, and has it certified', async () => {
    const objects = await render({ ...EVERYTHING, publicUrl: `${PUBLIC_URL}:8443` });
    const host = 'boot.example.test';
    expect(objects['Ingress/pilotlight'].spec).toMatchObject({
      tls: [{ hosts: [host], secretName: 'pilotlight-tls' }],
      rules: [{ host }],
    });
    expect(objects['Route/pilotlight'].spec).toMatchObject({
      host,
      tls: { termination: 'passthrough' },
    });
    expect(objects['Certificate/pilotlight'].spec).toMatchObject({
      secretName: 'pilotlight-tls',
      dnsNames: expect.arrayContaining([host, 'pilotlight.boot.svc']),
    });
  });

  it.each(['192.0.2.7', '[2001:db8::7]'])('has %s certified as an address', async (host) => {
    const tls = { certManager: { ...CERT_MANAGER, serviceNames: false } };
    const { spec } = (await render({ publicUrl: `https://${host}`, tls }))[
      'Certificate/pilotlight'
    ];
    expect(spec).toMatchObject({ dnsNames: [], ipAddresses: [host.replace(/[[\]]/g, '')] });
  });

  it('names no CA if nodes trust the issuer already', async () => {
    const objects = await render({ tls: { existingSecret: 'public', ca: { key: '' } } });
    expect(argsOf(objects)).toContain('--cert-file=/etc/pilotlight/tls.crt');
    expect(JSON.stringify(podOf(objects))).not.toContain('ca.crt');
  });

  it("tolerates a hosted cluster's own nodes, in render pods too", async () => {
    const objects = await render({}, HYPERSHIFT_VALUES);
    const { tolerations } = podOf(objects).spec;
    const template = parseTemplate(objects['ConfigMap/pilotlight'].data['pod-template.yaml']);
    expect(tolerations).toContainEqual(expect.objectContaining({ value: 'boot' }));
    expect(template.tolerations).toEqual(tolerations);
  });

  it('restarts the replicas when the pod template changes', async () => {
    const annotations = async (priorityClassName: string) =>
      podOf(await render({ renderPods: { template: { priorityClassName } } })).metadata.annotations;
    expect(await annotations('low')).not.toEqual(await annotations('high'));
  });

  it.each([
    ['a misspelt value', { replica: 3 }, 'replica'],
    ['a token', { pools: { a: { config: '{}', token: 'typed' } } }, 'token'],
    ['an empty pool', { pools: { a: {} } }, 'config'],
    ['a pool with empty values', { pools: { a: { config: '', release: '' } } }, 'not empty'],
    ["the server's own Secret", { pools: { 'pilotlight-ca': { config: '{}' } } }, 'pilotlight-ca'],
    ['a flag that the chart sets', { flags: { addr: ':80' } }, 'addr'],
    ['a public URL without TLS', { publicUrl: 'http://boot.example.test' }, 'publicUrl'],
    ['an Ingress with no host', { ingress: { enabled: true } }, 'publicUrl'],
    ['a Route with a path', { route: { enabled: true }, publicUrl: `${PUBLIC_URL}/a` }, '404'],
    ['cert-manager with no issuer', { tls: { certManager: { enabled: true } } }, 'issuerRef'],
    ['two certificates', { tls: { existingSecret: 'a', certManager: CERT_MANAGER } }, 'cannot go'],
    [
      'a release with no render pods',
      { pools: { a: { release: 'ocp:1' } }, renderPods: { enabled: false } },
      'needs renderPods.enabled',
    ],
  ])('refuses %s', async (_what, values, cause) => {
    await expect(render(values)).rejects.toThrow(cause);
  });
});
