import { beforeAll, describe, expect, it } from 'vitest';
import { runCli } from '../../../support/cli.ts';
import { call } from '../../../support/http.ts';
import { listMachines } from '../../../support/machines.ts';
import { writeFiles } from '../../../support/scratch.ts';
import { clusterRole } from '../../../support/selector-rights.ts';
import { waitUntil } from '../../../support/wait-until.ts';
import { ask, macOf } from '../../network-boot/client.ts';
import { type Party, poolRights, type World } from './world.ts';

type Target = Record<'pool' | 'name' | 'id', string>;

const STRAY_MAC = macOf(0xee);
const NO_TOKEN = '0'.repeat(12);

/** Fails for a kind of parameter that is new, until these cases say whose things it can name. */
const fill = (route: string, target: Target) =>
  route.replace(/{(\w+)}/g, (_all, name: keyof Target) => target[name] ?? expect.fail(route));

/** The routes come from /openapi.json, so a new route is tried without being listed here. */
export function adminRouteCases(world: () => World) {
  describe('at the admin API', () => {
    const routes: string[] = [];
    const tokenIds = new Map<Party, string[]>();
    const as = (party: Party, route: string, body?: object) =>
      world().server.api(route, body, party.manager.token);
    const targetOf = (party: Party): Target => ({
      pool: party.pool,
      name: party.machine,
      id: tokenIds.get(party)?.[0] ?? '',
    });
    /** What must not appear in an answer to anyone but this party. */
    const marksOf = (party: Party) => [party.mark, ...(tokenIds.get(party) ?? [])];

    beforeAll(async () => {
      const { server, alpha, bravo, house, writeInventory } = world();
      const { paths } = (await call(`${server.urls.admin}/openapi.json`)).json;
      for (const [path, methods] of Object.entries<object>(paths)) {
        const route = (method: string) => `${method.toUpperCase()} ${path.replace('/api/v1', '')}`;
        routes.push(...Object.keys(methods).map(route));
      }
      writeInventory(`house-left,${alpha.pool}`);
      await waitUntil('the row', async () => (await listMachines(server)).machines.length === 4);
      await server.api('POST /machines/house-left/tokens');
      writeInventory();
      await waitUntil('its removal', async () => (await listMachines(server)).missing.length === 1);

      for (const party of [alpha, bravo, house]) {
        const minted = [
          (await server.api(`POST /pools/${party.pool}/tokens`)).json,
          (await server.api(`POST /machines/${party.machine}/tokens`)).json,
        ];
        tokenIds.set(
          party,
          minted.map(({ id }) => id),
        );
        for (const { token } of minted) expect((await server.fetch(token)).status).toBe(200);
      }
      await server.fetch('no-such-token');
      await ask(server, `/ipxe?mac=${STRAY_MAC}`);
    });

    it("a route on another's pool gives the 403 that one on no pool gives", async () => {
      const { alpha, bravo, house } = world();
      const named = routes.filter((route) => route.includes('{pool}'));
      const filters = ['GET /nodes?pool={pool}', 'GET /machines?pool={pool}'];
      for (const [caller, owner] of [
        [alpha, bravo],
        [alpha, house],
        [house, alpha],
      ]) {
        const detail = `${caller.manager.user} lacks (read|manage) access to pools in namespace ${owner.namespace}$`;
        const tryRoute = async (route: string) => {
          const real = await as(caller, fill(route, targetOf(owner)));
          const none = await as(
            caller,
            fill(route, { ...targetOf(owner), pool: `${owner.prefix}none` }),
          );
          expect(real.json, route).toMatchObject({
            status: 403,
            detail: expect.stringMatching(detail),
          });
          expect(none.text, route).toBe(real.text);
        };
        await Promise.all([...named, ...filters].map(tryRoute));
      }
    });

    it("a route that names nothing shows what is the caller's, and nothing else", async () => {
      const { server, alpha, bravo, house } = world();
      const lists = [
        ...routes.filter((route) => !route.includes('{')),
        ...['GET /pools?sync=true', 'GET /tokens?all=true', 'GET /nodes?perGroup=9'],
      ];
      const read = async (token: string) => {
        const answers = await Promise.all(
          lists.map((route) => server.api(route, undefined, token)),
        );
        expect(answers.map(({ status }) => status)).toEqual(lists.map(() => 200));
        return answers.map(({ text }) => text).join('\n');
      };
      const ownerless = [STRAY_MAC, 'token-unknown', 'house-left'];
      const marks = [...marksOf(alpha), ...marksOf(bravo), ...marksOf(house), ...ownerless];
      const seenBy = async (token: string) => {
        const text = await read(token);
        return marks.filter((mark) => text.includes(mark));
      };
      const auditor = await world().api.createAccount(house.namespace, []);
      await (
        await clusterRole(world().api, poolRights('get'))
      )(auditor);
      await expect
        .poll(async () => (await server.api('GET /tokens', undefined, auditor.token)).status)
        .toBe(200);

      const callers = [server.adminToken, auditor.token, alpha.manager.token, house.manager.token];
      expect(await Promise.all(callers.map(seenBy))).toEqual([
        marks,
        marks,
        marksOf(alpha),
        [...marksOf(house), ...ownerless],
      ]);
    });

    it("counts are of the caller's own requests and nodes", async () => {
      const { server, alpha } = world();
      const counts = async (token: string) => {
        const get = async (path: string) =>
          (await server.api(`GET ${path}`, undefined, token)).json;
        const { buckets } = await get('/traffic');
        const sum = (outcome: string) =>
          buckets.reduce((all: number, one: Record<string, number>) => all + one[outcome], 0);
        const { total, groups } = await get('/nodes?limit=1');
        return { served: sum('served'), refused: sum('refused'), total, groups: groups.length };
      };
      expect(await counts(server.adminToken)).toEqual({
        served: 6,
        refused: 1,
        total: 7,
        groups: 1,
      });
      expect(await counts(alpha.manager.token)).toEqual({
        served: 2,
        refused: 0,
        total: 2,
        groups: 0,
      });
    });

    it("the deploy gate reads nothing of another's", async () => {
      const { cluster, alpha, bravo } = world();
      const reads = async ({ namespace }: Party) =>
        (await cluster.requests({ namespace, verb: 'get' })).length;
      const before = [await reads(alpha), await reads(bravo)];
      expect((await as(alpha, 'GET /pools?sync=true')).status).toBe(200);
      expect(await reads(alpha)).toBeGreaterThan(before[0]);
      expect(await reads(bravo)).toBe(before[1]);
    });

    describe('while the inventory has an error', () => {
      const hasErrors = async () => (await listMachines(world().server)).errors.length > 0;
      beforeAll(async () => {
        const { bravo, writeInventory } = world();
        writeInventory(`bravo-typo,${bravo.pool}s`);
        await waitUntil('the error', hasErrors);
        return async () => {
          writeInventory();
          await waitUntil('its end', async () => !(await hasErrors()));
        };
      });

      it("another's machine or token is not found, as if it did not exist, and stays as it is", async () => {
        const { server, alpha, bravo, house } = world();
        const state = async () => (await server.api('GET /tokens?all=true')).json.tokens;
        const before = await state();
        const targets = [
          { name: 'none', id: NO_TOKEN },
          { name: 'house-left', id: before.find((one: { pool?: string }) => !one.pool).id },
          ...[bravo, house].flatMap((party) =>
            tokenIds.get(party)!.map((id) => ({ name: party.machine, id })),
          ),
        ];
        const tryRoute = async (route: string, bodyFor?: (name: string) => object) => {
          const answers = targets.map(async (target) => {
            const path = fill(route, { ...target, pool: alpha.pool });
            const { text } = await as(alpha, path, bodyFor?.(target.name));
            return JSON.parse(text.replace(target.name, 'NAME'));
          });
          const [none, ...others] = await Promise.all(answers);
          expect(none, route).toMatchObject({ status: 404 });
          expect(none.detail, route).not.toContain('bravo');
          for (const answer of others) expect(answer, route).toEqual(none);
        };
        await Promise.all([
          ...routes.filter((route) => /{(?!pool)/.test(route)).map((route) => tryRoute(route)),
          tryRoute('POST /pools/{pool}/try', (name) => ({ machines: [name] })),
        ]);
        expect(await state()).toEqual(before);
      });

      it('the error is not quoted to a team', async () => {
        const { server, alpha, bravo } = world();
        expect((await listMachines(server)).errors.join()).toContain(bravo.pool);
        const told = [
          ...['GET /pools', 'GET /pools?sync=true', `GET /pools/${alpha.pool}?sync=true`],
          ...['GET /machines', `POST /machines/${alpha.machine}/allow`],
        ];
        const said = async (route: string) =>
          JSON.stringify(await as(alpha, route).then(({ text, headers }) => [text, headers]));
        for (const answer of await Promise.all(told.map(said))) {
          expect(answer).toContain('the inventory has an error');
          expect(answer).not.toContain('bravo');
        }
      });
    });

    it("a reader gets no contents of a diff for being another namespace's manager", async () => {
      const { api, server, alpha, bravo } = world();
      const reader = await api.createAccount(alpha.namespace, poolRights('get'));
      await (
        await clusterRole(api, poolRights('get', 'manage'))
      )(reader, bravo.namespace);
      const status = async (route: string) =>
        (await server.api(route, undefined, reader.token)).status;
      await expect.poll(() => status(`GET /pools/${bravo.pool}/user-data`)).toBe(200);
      expect(await status(`GET /pools/${alpha.pool}`)).toBe(200);
      expect(await status(`GET /pools/${alpha.pool}/diff?contents=true`)).toBe(403);
      expect(await status(`DELETE /tokens/${targetOf(alpha).id}`)).toBe(404);
    });

    it("a list asks once about other teams' namespaces, and sees a removed binding at once", async () => {
      const { api, cluster, server, alpha } = world();
      const { name, token } = await api.createAccount(alpha.namespace, poolRights('get'));
      const list = async () => (await server.api('GET /pools', undefined, token)).status;
      const reviews = async () =>
        (await cluster.requests({ resource: 'subjectaccessreviews' })).length;
      const reviewsOfList = async () => {
        const before = await reviews();
        expect(await list()).toBe(200);
        return (await reviews()) - before;
      };
      // One review is for all namespaces, and the others are for each of three, and then for its own.
      expect([await reviewsOfList(), await reviewsOfList()]).toEqual([4, 2]);
      await api.admin
        .resource('rbac.authorization.k8s.io/v1/rolebindings', alpha.namespace)
        .delete(name);
      await expect.poll(list, { timeout: 10_000 }).toBe(403);
    });

    it('the commands work for a team that has rights in its own namespace alone', async () => {
      const { api, cluster, server, alpha, dir: cwd } = world();
      writeFiles(cwd, { token: alpha.manager.token });
      const env = { KUBECONFIG: await api.kubeconfig(alpha.manager) };
      const cli = (...args: string[]) =>
        runCli([...args, '--server', server.urls.admin], { cwd, env });
      const [status, userData, withoutToken] = await Promise.all([
        cli('status', '--wait', '--admin-token-file', 'token'),
        cli('user-data', alpha.pool, '--admin-token-file', 'token'),
        cli('status', '--namespace', cluster.namespace),
      ]);
      expect(status).toMatchObject({
        code: 0,
        stdout: expect.stringMatching(/^POOL.*\nalpha:alpha-pool +ready.*\n$/),
      });
      expect(userData.stdout).toContain(await alpha.token('alpha-user-data'));
      expect(withoutToken.stderr).toContain('give a Kubernetes token with --admin-token-file');
      expect(await server.metrics()).toContain(`pool="${alpha.pool}"`);
    });

    it('a team may use every route on what is its own', async () => {
      const { server, alpha } = world();
      const tryRoute = async (route: string) => {
        const { status } = await as(alpha, fill(route, targetOf(alpha)));
        expect([200, 201, 202, 204, 400, 409], route).toContain(status);
      };
      await Promise.all(routes.map(tryRoute));
      const audited = {
        action: 'rotateToken',
        who: alpha.manager.user,
        pool: alpha.pool,
        result: 'done',
      };
      await expect
        .poll(() => server.logs('audit'))
        .toContainEqual(expect.objectContaining(audited));
    });
  });
}
