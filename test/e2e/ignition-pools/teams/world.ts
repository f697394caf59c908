import { join } from 'node:path';
import type { ApiServer } from '../../../support/api-server.ts';
import { newCluster } from '../../../support/cluster.ts';
import { createDefinition } from '../../../support/custom-kind.ts';
import { IGNITION_POOL_CRD, IGNITION_POOLS } from '../../../support/ignition-pool-crd.ts';
import type { WhenDone } from '../../../support/lifetime.ts';
import { scratchDir, writeFiles } from '../../../support/scratch.ts';
import { allowSelector, OWN_NAMESPACE_RULES } from '../../../support/selector-rights.ts';
import { waitUntil } from '../../../support/wait-until.ts';
import { BOOT_ARGS } from '../../network-boot/client.ts';
import { allowReviews } from '../../tokens/rbac.ts';
import { objectsIn } from '../site.ts';

export const poolRights = (...verbs: string[]) => [
  { apiGroups: ['pilotlight.dev'], resources: ['pools'], verbs },
];

/** A Butane config that writes /etc/word with these `contents`. */
export const butane = (contents: string) =>
  `variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n    - path: /etc/word\n      contents: { ${contents} }\n`;

/** The API server then takes any `spec`, so that what is refused is refused by the server itself. */
function installLaxCrd(api: ApiServer) {
  const crd = structuredClone(IGNITION_POOL_CRD);
  const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  crd.spec.versions[0].schema.openAPIV3Schema.properties.spec = anything;
  return createDefinition(api, IGNITION_POOLS, crd);
}

export type World = Awaited<ReturnType<typeof newWorld>>;
export type Party = World['alpha'];

/**
 * One server with a selector, and three parties: the teams `alpha` and `bravo`, and `house`, which
 * is the server's own namespace. Each has a pool and a Secret, and all that it owns carries its name.
 */
export async function newWorld(api: ApiServer, whenDone: WhenDone) {
  const cluster = await newCluster(api, OWN_NAMESPACE_RULES, whenDone);
  const [addNamespace] = await Promise.all([
    allowSelector(api, cluster.account, { pools: 'yes' }),
    allowReviews(api, cluster.account),
    installLaxCrd(api),
  ]);

  async function newParty(mark: string, namespace = mark) {
    if (namespace === mark) await addNamespace(namespace);
    const objects = objectsIn(api, namespace);
    const stringData = { 'word.bu': butane(`inline: ${mark}-word`) };
    await objects.secrets.create({ metadata: { name: `${mark}-secret` }, stringData });
    const spec = { include: [{ secret: `${mark}-secret` }], userDataSecret: `${mark}-user-data` };
    await objects.create(`${mark}-pool`, spec);
    const prefix = namespace === mark ? `${mark}:` : '';

    return {
      ...objects,
      mark,
      prefix,
      /** The names that the admin API takes. */
      pool: `${prefix}${mark}-pool`,
      machine: `${mark}-machine`,
      manager: await api.createAccount(namespace, poolRights('get', 'manage')),
    };
  }
  const parties = await Promise.all([
    newParty('alpha'),
    newParty('bravo'),
    newParty('house', cluster.namespace),
  ]);
  const [alpha, bravo, house] = parties;

  const rows = parties.map(({ machine, pool }) => `${machine},${pool}`);
  const dir = scratchDir(whenDone);
  const writeInventory = (...more: string[]) =>
    writeFiles(dir, { 'machines.csv': ['name,pool', ...rows, ...more, ''].join('\n') });
  writeInventory();
  const args = [
    ...['--namespace-selector', 'pools=yes', '--rbac-login', '--own-secrets', 'mounted'],
    ...['--machines', join(dir, 'machines.csv'), ...BOOT_ARGS],
  ];
  const server = await cluster.serve({ args });
  for (const { mark, condition } of parties) {
    await waitUntil(mark, async () => (await condition(`${mark}-pool`))?.status === 'True');
  }
  return { api, cluster, server, alpha, bravo, house, dir, writeInventory };
}
