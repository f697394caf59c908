import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import type { ApiServer } from '../../support/api-server.ts';
import { runCli } from '../../support/cli.ts';
import type { Cluster } from '../../support/cluster.ts';
import { saying } from '../../support/configs.ts';
import type { Account } from '../../support/kube-accounts.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import { secretPatch } from '../../support/token-secret.ts';
import { waitUntil } from '../../support/wait-until.ts';
import { type Fleet, newPool } from './fleet.ts';

const RBAC = 'rbac.authorization.k8s.io';

/** The rules of the two Roles, as the manual gives them. */
const MANUAL = readFileSync(new URL('../../../docs/security.md', import.meta.url), 'utf8');
const [READER, MANAGER] = parseAllDocuments(/```yaml\n([^`]+)/.exec(MANUAL)?.[1] ?? '').map(
  (role) => role.toJS().rules,
);

export async function allowReviews(api: ApiServer, { name, namespace, user }: Account) {
  await api.admin.resource(`${RBAC}/v1/clusterrolebindings`).create({
    metadata: { name },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'system:auth-delegator' },
    subjects: [{ kind: 'ServiceAccount', name, namespace }],
  });
  const resourceAttributes = {
    group: 'authentication.k8s.io',
    resource: 'tokenreviews',
    verb: 'create',
  };
  const reviews = api.admin.resource('authorization.k8s.io/v1/subjectaccessreviews');
  const review = async () => (await reviews.create({ spec: { user, resourceAttributes } })).status;
  await waitUntil('the binding', async () => ((await review()) as { allowed: boolean }).allowed);
}

/** For a fleet that runs with `--rbac-login`. */
export function rbacCases(fleet: Fleet, api: () => ApiServer, cluster: () => Cluster) {
  describe('with --rbac-login', () => {
    let pool: Awaited<ReturnType<typeof newPool>>;
    beforeAll(async () => void (pool = await newPool(fleet, saying('a'))));

    const account = (rules: typeof READER) => api().createAccount(cluster().namespace, rules);

    /** Three reads, and then each route that reveals or changes something. */
    async function statusesFor(credential: string) {
      const at = `/pools/${pool.name}`;
      const routes = [
        ...['GET /pools', `GET ${at}`, `GET ${at}/tokens`],
        ...[`GET ${at}/user-data`, `POST ${at}/tokens/rotate`, `POST ${at}/tokens`],
        ...[`DELETE ${at}/tokens/${(await pool.create()).id}`, `POST ${at}/render`, `DELETE ${at}`],
      ];
      const statuses = [];
      for (const route of routes) {
        statuses.push((await pool.b.api(route, undefined, credential)).status);
      }
      return statuses;
    }

    it('a reader sees status, and can reveal or change nothing', async () => {
      const { token, user } = await account(READER);
      expect(await statusesFor(token)).toEqual([200, 200, 200, 403, 403, 403, 403, 403, 403]);
      const denied = { action: 'deletePool', who: user, pool: pool.name, result: 'Forbidden' };
      await expect.poll(() => pool.b.logs('audit').at(-1)).toMatchObject(denied);
    });

    it('a manager may do everything, and is named in the audit', async () => {
      const { token, user } = await account(MANAGER);
      expect(await statusesFor(token)).toEqual([200, 200, 200, 200, 200, 201, 204, 202, 409]);
      await expect
        .poll(() => pool.b.logs('audit').filter(({ who }) => who === user).length)
        .toBe(6);
      expect(pool.b.child.output).not.toContain(token);
    });

    it("a diff's contents, and every change of revision, are for managers only", async () => {
      const at = `/pools/${pool.name}`;
      const patch = secretPatch({ config: saying('hidden') });
      patch.metadata.annotations['pilotlight.dev/publish'] = 'manual';
      await cluster().secrets.patch(pool.name, patch);
      await expect.poll(() => pool.b.pool(pool.name)).toMatchObject({ candidate: 2 });
      const [reader, manager] = [await account(READER), await account(MANAGER)];
      const asReader = (route: string) => pool.b.api(route, undefined, reader.token);

      const listed = await asReader(`GET ${at}/diff`);
      expect(listed.json).toMatchObject({ contents: false, changes: [{ name: '/etc/word' }] });
      expect(listed.text).not.toContain('hidden');
      for (const route of [
        ...[`GET ${at}/diff?contents=true`, `GET ${at}/diff?showSecrets=true`],
        ...[`POST ${at}/try`, `POST ${at}/promote`, `POST ${at}/rollback`, `DELETE ${at}/pin`],
      ]) {
        expect((await asReader(route)).status, route).toBe(403);
      }
      expect((await pool.b.api(`GET ${at}/diff`, undefined, manager.token)).text).toContain(
        'hidden',
      );
      const audited = { action: 'diffRevisions', who: manager.user, result: 'done' };
      await expect.poll(() => pool.b.logs('audit').at(-1)).toMatchObject(audited);
    });

    it('an account with no Role, or with one in another namespace, may do nothing', async () => {
      const outsider = await api().createAccount(await api().createNamespace(), MANAGER);
      for (const { token } of [await account([]), outsider]) {
        expect(new Set(await statusesFor(token))).toEqual(new Set([403]));
      }
    });

    it("the tokens of nodes and of replicas are nobody's login", async () => {
      const { token: peerToken } = await cluster().data('pilotlight-peer-token');
      for (const token of [await pool.a.token(pool.name), (await pool.create()).token, peerToken]) {
        expect(new Set(await statusesFor(token))).toEqual(new Set([401]));
      }
    });

    it("a manager's token stops being a login once a pool hands it to nodes", async () => {
      const { token } = await account(MANAGER);
      const { b } = await newPool(fleet, saying('a'), 'ready', token);
      expect((await b.api('GET /pools', undefined, token)).status).toBe(401);
    });

    it('a removed binding holds without a restart, and the command says who lacks what', async () => {
      const { name, namespace, token, user } = await account(READER);
      const status = async () => (await pool.b.api('GET /pools', undefined, token)).status;
      expect(await status()).toBe(200);
      await api().admin.resource(`${RBAC}/v1/rolebindings`, namespace).delete(name);
      await expect.poll(status).toBe(403);

      const cwd = writeFiles(scratchDir(), { token });
      const flags = ['--server', pool.b.urls.admin, '--admin-token-file', 'token'];
      expect(await runCli(['token', 'list', pool.name, ...flags], { cwd })).toMatchObject({
        code: 1,
        stderr: `pilotlight: ${user} lacks read access to pools\n`,
      });
    });
  });
}
