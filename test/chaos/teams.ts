import { objectsIn, tokenIn } from '../e2e/ignition-pools/site.ts';
import type { ApiServer } from '../support/api-server.ts';
import { SHIPPED_RULES } from '../support/cluster.ts';
import { installIgnitionPoolCrd } from '../support/ignition-pool-crd.ts';
import { ignoreStatus } from '../support/kube-admin.ts';
import { ignitionFor } from './configs.ts';
import type { Identity } from './entitlement.ts';
import { nodeOf, type Pool } from './pools.ts';
import type { Edit } from './target.ts';

const RBAC = 'rbac.authorization.k8s.io';
const LABEL = 'chaos-team';
export const TEAM_SELECTOR = `--namespace-selector=${LABEL}=yes`;

/** Every team uses the same names, so that a server which confuses namespaces is found out. */
const POOL = 'web';
const CONFIG_MAP = 'base';
const USER_DATA = 'web-user-data';
/** A node starts from user data that was read from its Secret about this long ago. */
const USER_DATA_AGE_MS = 500;

/** A namespace with one IgnitionPool, which includes a ConfigMap. */
export class Team {
  /** The name of the pool on the server. */
  readonly poolName: string;
  readonly #api: ApiServer;
  readonly #objects: ReturnType<typeof objectsIn>;
  readonly #spec: object;
  #isApplied = false;
  #userData = '';
  #readAgainAt = 0;

  constructor(api: ApiServer, namespace: string, spec: object) {
    this.poolName = `${namespace}:${POOL}`;
    this.#api = api;
    this.#objects = objectsIn(api, namespace);
    this.#spec = { include: [{ configMap: CONFIG_MAP }], userDataSecret: USER_DATA, ...spec };
  }

  async write(edit: Edit): Promise<void> {
    const { configMaps } = this.#objects;
    const object = { metadata: { name: CONFIG_MAP }, data: { 'motd.ign': ignitionFor(edit) } };
    if (!(await configMaps.patch(CONFIG_MAP, object).catch(ignoreStatus(404)))) {
      await configMaps.create(object);
    }
    if (!this.#isApplied) await this.applyPool();
  }

  async applyPool(): Promise<void> {
    await this.#objects.create(POOL, this.#spec).catch(ignoreStatus(409));
    this.#isApplied = true;
  }

  async deletePool(): Promise<void> {
    await this.#objects.pools.delete(POOL).catch(ignoreStatus(404));
  }

  async deleteUserData(): Promise<void> {
    await this.#objects.secrets.delete(USER_DATA).catch(ignoreStatus(404));
  }

  async select(isSelected: boolean): Promise<void> {
    const patch = { metadata: { labels: { [LABEL]: isSelected ? 'yes' : null } } };
    await this.#api.admin.resource('namespaces').patch(this.#objects.namespace, patch);
  }

  async isReady(): Promise<boolean | undefined> {
    const condition = await this.#objects.condition(POOL);
    return condition && condition.status === 'True';
  }

  /** Reads the user-data Secret, and resolves to its token. Rejects if there is none. */
  async readToken(): Promise<string> {
    const data = await this.#objects.userData(USER_DATA);
    if (!data) throw new Error(`there is no Secret ${USER_DATA}`);
    this.#userData = data.value;
    return tokenIn(data.value);
  }

  /** A node with the user data that was read last. It does not wait for the API server. */
  node(pool: Pool): Identity {
    if (performance.now() >= this.#readAgainAt) {
      this.#readAgainAt = Infinity;
      void this.readToken()
        .catch(() => undefined)
        .then(() => (this.#readAgainAt = performance.now() + USER_DATA_AGE_MS));
    }
    return { ...nodeOf(pool, tokenIn(this.#userData)), userData: this.#userData };
  }

  async leaks(): Promise<string[]> {
    const names = (await this.#objects.secrets.list()).map(({ metadata }) => metadata.name);
    return names.filter((name) => name !== USER_DATA).map((name) => `a team's Secret ${name}`);
  }
}

/** Makes two teams, and gives the server's account the rights that the chart ships for them. */
export async function addTeams(api: ApiServer, account: { name: string; namespace: string }) {
  const subjects = [{ kind: 'ServiceAccount', name: account.name, namespace: account.namespace }];
  async function grant(kind: 'Role' | 'ClusterRole', rules: object[], namespace?: string) {
    const type = `${RBAC}/v1/${kind.toLowerCase()}`;
    const metadata = { name: 'chaos' };
    const roleRef = { apiGroup: RBAC, kind, ...metadata };
    await api.admin.resource(`${type}s`, namespace).create({ metadata, rules });
    await api.admin.resource(`${type}bindings`, namespace).create({ metadata, roleRef, subjects });
  }
  async function addTeam(spec: object) {
    const namespace = await api.createNamespace({ labels: { [LABEL]: 'yes' } });
    await grant('Role', SHIPPED_RULES.team, namespace);
    return new Team(api, namespace, spec);
  }
  await Promise.all([installIgnitionPoolCrd(api), grant('ClusterRole', SHIPPED_RULES.cluster)]);
  return Promise.all([addTeam({}), addTeam({ rotateEvery: '1m' })]);
}
