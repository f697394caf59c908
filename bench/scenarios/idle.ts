import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { API_SERVER_PROGRAMS, startApiServer } from '../../test/support/api-server.ts';
import type { Rule } from '../../test/support/kube-accounts.ts';
import { findPrograms } from '../../test/support/programs.ts';
import { nodePoolSecret } from '../../test/support/token-secret.ts';
import type { Lab } from '../lab.ts';
import { idleMiB, startUpMs } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const POOLS = 12;

type Pools = { name: string; body: Buffer }[];
type Store = Parameters<Lab['launch']>;

/** Memory at rest and start-up, on each store, with pools that each have a payload of their own. */
export async function idle(lab: Lab): Promise<void> {
  const pools = Array.from({ length: POOLS }, (_, index) => `pool-${index}`).map((name) => ({
    name,
    body: workerPayload(name),
  }));
  for (const { name, body } of pools) lab.write(`pools/${name}/a.ign`, body);
  await measure(lab, 'Directory', 90, pools, ['pools']);
  if (await findPrograms(...API_SERVER_PROGRAMS)) {
    await measure(lab, 'Kubernetes', 110, pools, await fillNamespace(lab, pools));
  }
}

async function measure(lab: Lab, kind: string, limitMiB: number, pools: Pools, store: Store) {
  const orders = [];
  for (const life of ['rendering', 'a restart']) {
    const server = await lab.launch(...store).listening();
    for (const { name, body } of pools) {
      await server.until(name);
      orders.unshift({ token: await server.token(name), body });
      await lab.target(server.urls.nodes).fetchMany(1, () => orders[0]);
    }
    await server.metrics();
    atMost(limitMiB, `${kind}: idle RSS after ${life}`, (await idleMiB(server.child))[0], 'MiB');
    figure(`${kind}: renders`, await server.renders());
    await server.stop();
  }
  atMost(1500, `${kind}: start to first 200`, await startUpMs(lab, orders[0], ...store), 'ms');
}

async function fillNamespace(lab: Lab, pools: Pools): Promise<Store> {
  const api = await startApiServer();
  lab.whenDone(() => api.stop());
  const namespace = await api.createNamespace();
  const rules: { store: Rule[] } = parse(
    readFileSync('charts/pilotlight/files/rules.yaml', 'utf8'),
  );
  const account = await api.createAccount(namespace, rules.store);
  for (const { name, body } of pools) {
    await api.admin.resource('secrets', namespace).create(nodePoolSecret(name, `${body}`));
  }
  return [['--namespace', namespace], { KUBECONFIG: await api.kubeconfig(account) }];
}
