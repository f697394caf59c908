import { beforeAll, describe, expect, it } from 'vitest';
import { parseSpec } from '../../src/pools/ignition-pool/spec.ts';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import { useApiServer } from '../support/cluster.ts';
import {
  IGNITION_POOL_CRD,
  ignitionPool,
  installIgnitionPoolCrd,
} from '../support/ignition-pool-crd.ts';
import type { Rule } from '../support/kube-accounts.ts';
import { findPrograms } from '../support/programs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { CHART, helmAlone } from './helm.ts';

const programs = await findPrograms('helm', ...API_SERVER_PROGRAMS);

const RBAC = 'rbac.authorization.k8s.io/v1';

const each = (field: string, values: unknown[], rest = {}) =>
  values.map((value) => ({ ...rest, [field]: value }));
const configMaps = (count: number) =>
  Array.from({ length: count }, (_, index) => ({ configMap: `part-${index}` }));

const VALID = [
  undefined,
  {},
  ...each('include', [[], [{ configMap: 'a.b-c' }, { secret: '0' }], configMaps(32)]),
  ...each('config', ['', 'variant: fcos\n']),
  ...each('userDataSecret', ['web-user-data', 'a'.repeat(253)]),
  ...each('rotateEvery', ['0', '0s', '0d', '1m', '60000ms', '30s30s', '1.5h', '0.001d', '365d']),
  ...each('roles', [['worker', 'infra']]),
  ...each('checkInWithin', ['1s', '1000ms', '24h', '1d', '0.5d12h'], { checkIn: true }),
  { checkIn: false, checkInWithin: '5m' },
  ...each('publish', ['auto', 'manual']),
  { publish: 'booted', checkIn: true },
];

const BAD_NAMES = ['', 'Web', 'team-b/join', 'team-b:join', '..', 'a-', 'a\n', 'a'.repeat(254), 7];

/** The last key of each is the field at fault. */
const INVALID = [
  { includes: [] },
  ...each('include', ['base', ['base'], [{}], configMaps(33)]),
  ...each('include', [[{ configMap: 'a', secret: 'b' }], [{ secret: 'a', namespace: 'b' }]]),
  ...BAD_NAMES.flatMap((name) => [
    { include: [{ configMap: name }] },
    { include: [{ secret: name }] },
    { userDataSecret: name },
  ]),
  { config: { variant: 'fcos' } },
  ...each('rotateEvery', ['', '24', 24, '59s', '59999ms', '1ms', '0.0001d', '1w', '-1h', '1h 5m']),
  ...each('roles', [[], [''], 'worker']),
  { checkIn: 'true' },
  ...each('checkInWithin', ['0', '0s', '999ms', '24h1s', '2d', '1d1s', '20'], { checkIn: true }),
  { checkInWithin: '5m' },
  ...each('publish', ['always', 'booted']),
  { checkIn: false, publish: 'booted' },
];

interface Schema {
  description?: string;
  properties?: Record<string, Schema>;
  items?: Schema;
}

function undescribed({ properties = {}, items }: Schema, path: string): string[] {
  if (items) return undescribed(items, path);
  return Object.entries(properties).flatMap(([name, field]) => [
    ...(field.description ? [] : [`${path}.${name}`]),
    ...undescribed(field, `${path}.${name}`),
  ]);
}

it('describes every field that Kubernetes does not describe itself', () => {
  const { openAPIV3Schema } = IGNITION_POOL_CRD.spec.versions[0].schema;
  expect(undescribed(openAPIV3Schema, '')).toEqual(['.apiVersion', '.kind', '.metadata']);
});

describe.skipIf(!programs)('the CRD on a real API server', () => {
  const api = useApiServer();
  beforeAll(() => installIgnitionPoolCrd(api()));

  /** Gives the API server's refusal, if any. kubectl asks for strict validation too. */
  function refusalOf(spec?: object) {
    const path = '/apis/pilotlight.dev/v1/namespaces/default/ignitionpools';
    return api()
      .admin.request('POST', `${path}?dryRun=All&fieldValidation=Strict`, ignitionPool('web', spec))
      .then(
        () => undefined,
        (error: Error) => error.message,
      );
  }

  it.each(VALID)('accepts %j, as parseSpec does', async (spec) => {
    expect(parseSpec(spec).problem).toBeUndefined();
    expect(await refusalOf(spec)).toBeUndefined();
  });

  it.each(INVALID)('refuses %j and names the field, as parseSpec does', async (spec) => {
    const field = Object.keys(spec).at(-1);
    expect(parseSpec(spec).problem).toContain(`spec.${field}`);
    const refusal = await refusalOf(spec);
    expect(refusal).toMatch(new RegExp(`answered 4(00|22): .*spec(\\.|: .*)${field}`));
    expect(refusal).not.toContain('evaluating rule');
  });

  it('keeps helm --wait from passing a pool that no server has seen', async () => {
    const namespace = await api().createNamespace();
    const chart = writeFiles(scratchDir(), {
      'Chart.yaml': 'apiVersion: v2\nname: team\nversion: 1.0.0',
      'templates/pool.yaml': JSON.stringify(ignitionPool('web', {})),
    });
    const everything = { apiGroups: ['*'], resources: ['*'], verbs: ['*'] };
    const account = await api().createAccount(namespace, [everything]);
    const login = [`--namespace=${namespace}`, `--kubeconfig=${await api().kubeconfig(account)}`];
    const install = helmAlone('install', 'team', chart, '--wait', '--timeout=1s', ...login);
    await expect(install).rejects.toThrow(/InProgress|deadline exceeded/);
  });

  it("lets a namespace's admin install the chart, and upgrade it", async () => {
    const { admin } = api();
    const namespace = await api().createNamespace();
    // No controller runs here to gather the built-in role `admin` from its parts.
    const parts = await admin.resource(`${RBAC}/clusterroles`).list();
    const rules = parts
      .filter(({ metadata }) => metadata.name.startsWith('system:aggregate-to-'))
      .flatMap((role) => role.rules as Rule[]);
    const account = await api().createAccount(namespace, rules);
    const login = [`--namespace=${namespace}`, `--kubeconfig=${await api().kubeconfig(account)}`];
    const helm = (...args: string[]) => helmAlone(...args, 'pilotlight', CHART, ...login);
    await helm('install');
    await helm('upgrade');

    const enable = () => helm('upgrade', '--set=ignitionPools.enabled=true');
    await expect(enable()).rejects.toThrow('RBAC permissions not currently held');
    // docs/helm.md has a cluster admin grant these.
    const granted = {
      apiGroups: ['pilotlight.dev'],
      resources: ['ignitionpools', 'ignitionpools/status'],
      verbs: ['*'],
    };
    const roles = admin.resource(`${RBAC}/roles`, namespace);
    await roles.patch(account.name, { rules: [...rules, granted] });
    await expect.poll(enable).toContain('serves the IgnitionPools of its own namespace');
  });
});
