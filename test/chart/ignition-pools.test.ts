import { describe, expect, it } from 'vitest';
import { SHIPPED_RULES } from '../support/cluster.ts';
import { findPrograms } from '../support/programs.ts';
import { HYPERSHIFT_VALUES, render } from './helm.ts';

const SERVER = { kind: 'ServiceAccount', name: 'pilotlight', namespace: 'boot' };

type Objects = Awaited<ReturnType<typeof render>>;
const flagsOf = (objects: Objects, flag: string) =>
  objects['Deployment/pilotlight'].spec.template.spec.containers[0].args.filter((arg: string) =>
    arg.startsWith(`--${flag}=`),
  );
const clusterWide = (objects: Objects) =>
  Object.keys(objects)
    .filter((key) => key.startsWith('Cluster'))
    .sort();

describe.skipIf(!(await findPrograms('helm')))('the values for IgnitionPools', () => {
  it.each([
    ['by default', {}, [], false],
    ['for HyperShift', {}, [HYPERSHIFT_VALUES], false],
    ['with the values of an older chart', null, [], false],
    ['when enabled', { enabled: true }, [], true],
  ])('stay within the namespace %s', async (_, ignitionPools, flags, granted) => {
    const objects = await render({ ignitionPools, renderPods: { enabled: false } }, ...flags);
    const added = granted ? SHIPPED_RULES.ignitionPools : [];
    expect(objects['Role/pilotlight'].rules).toEqual([...SHIPPED_RULES.store, ...added]);
    expect(clusterWide(objects)).toEqual([]);
  });

  it.each([
    { ignitionPools: { namespaceSelector: 'team in (a, b)' } },
    { flags: { 'namespace-selector': 'team in (a, b)' } },
  ])('grant no Secret or ConfigMap outside the namespace for %j', async (values) => {
    const objects = await render(values);
    expect(flagsOf(objects, 'namespace-selector')).toEqual(['--namespace-selector=team in (a, b)']);
    const bound = Object.values(objects).filter(({ roleRef }) => roleRef?.kind === 'ClusterRole');
    expect(bound).toMatchObject([{ kind: 'ClusterRoleBinding', subjects: [SERVER] }]);
    const { rules } = objects[`ClusterRole/${bound[0].roleRef.name}`];
    expect(rules).toEqual(SHIPPED_RULES.cluster);
    expect(JSON.stringify(rules)).not.toMatch(/secrets|configmaps|\*/);
  });

  it('select and bind the listed namespaces, if there is no selector', async () => {
    const objects = await render({ ignitionPools: { namespaces: ['a', '123'] } });
    expect(flagsOf(objects, 'namespace-selector')).toEqual([
      '--namespace-selector=kubernetes.io/metadata.name in (a,123)',
    ]);
    expect(objects['RoleBinding/boot:pilotlight:team']).toMatchObject({
      metadata: { namespace: '123' },
      roleRef: { kind: 'ClusterRole', name: 'boot:pilotlight:team' },
      subjects: [SERVER],
    });
    expect(objects['ClusterRole/boot:pilotlight:team'].rules).toEqual(SHIPPED_RULES.team);
  });

  it("bind the teams' rights cluster-wide, and leave users' roles alone, if asked to", async () => {
    const ignitionPools = { namespaceSelector: 'a', bindClusterWide: true, extendUserRoles: false };
    expect(clusterWide(await render({ ignitionPools }))).toEqual([
      'ClusterRole/boot:pilotlight:cluster',
      'ClusterRole/boot:pilotlight:team',
      'ClusterRoleBinding/boot:pilotlight:cluster',
      'ClusterRoleBinding/boot:pilotlight:team',
    ]);
  });

  it('name every Secret that the server or a render pod is given', async () => {
    const fromSecret = (name: string) => ({ name: 'A', valueFrom: { secretKeyRef: { name } } });
    const objects = await render({
      ignitionPools: { enabled: true },
      flags: { 'own-secrets': 'extra,admin' },
      image: { pullSecrets: ['registry'] },
      tls: { existingSecret: 'serving', ca: { secret: 'issuer' } },
      admin: { existingSecret: 'admin' },
      machines: { csv: 'name,pool\n' },
      env: [fromSecret('proxy'), { name: 'B', value: 'b' }],
      renderPods: {
        template: {
          env: [fromSecret('{{ .Release.Namespace }}-proxy')],
          volumes: [
            { secret: { secretName: 'mirror' } },
            { configMap: { name: 'public' } },
            { projected: { sources: [{ secret: { name: 'part' } }, { downwardAPI: {} }] } },
          ],
        },
      },
    });
    const names =
      'admin,boot-proxy,bootstrap-kubeconfig,extra,issuer,mirror,part,pilotlight-machines,proxy,' +
      'pull-secret,registry,serving';
    expect(flagsOf(objects, 'own-secrets')).toEqual([`--own-secrets=${names}`]);
  });

  it.each([
    [{ ignitionPools: { bindClusterWide: true } }, 'needs ignitionPools.namespaceSelector'],
    [{ ignitionPools: { namespaces: ['a)'] } }, 'namespaces'],
    [{ ignitionPools: { namespaceSelector: 'a' }, flags: { 'namespace-selector': 'b' } }, 'cannot'],
  ])('refuse %j', async (values, cause) => {
    await expect(render(values)).rejects.toThrow(cause);
  });
});
