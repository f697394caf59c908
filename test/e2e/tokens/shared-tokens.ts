import { randomUUID } from 'node:crypto';
import { describe, expect, it, onTestFinished } from 'vitest';
import { REASON_HEADER } from '../../../src/http/headers.ts';
import { saying } from '../../support/configs.ts';
import { bootNode } from '../../support/ignition.ts';
import { findPrograms } from '../../support/programs.ts';
import { IGNITION_HEADERS } from '../../support/server-process.ts';
import { type Fleet, idOf, newPool, renders, statusOf, times } from './fleet.ts';

const ignition = await findPrograms('ignition');

/** What every store promises of rotation and revocation. */
export function sharedTokenCases(fleet: Fleet) {
  describe('rotation', () => {
    it.skipIf(!ignition)('fails no node that boots meanwhile, and renders nothing', async () => {
      const { name, b, rotate } = await newPool(fleet, saying('booted'));
      const before = await renders(fleet);
      const ending = new AbortController();
      const { signal } = ending;
      onTestFinished(() => ending.abort());

      const words: string[] = [];
      const boots = times(3, async () => {
        for (let round = 0; round < 3; round++) {
          const userData = await b.userData(name);
          await rotate();
          words.push((await bootNode(userData, { signal })).read('/etc/word'));
        }
      });
      const booted = Promise.all(boots).finally(() => ending.abort());
      const rotating = async () => {
        while (!signal.aborted) await rotate();
      };
      await Promise.all([booted, rotating()]);

      expect(words).toEqual(times(9, () => 'booted'));
      expect(await renders(fleet)).toBe(before);
    });

    it('keeps each grace period apart, and leaves node tokens alone', async () => {
      const { name, a, b, token, rotate, create, list } = await newPool(fleet, saying('a'));
      const node = await create();
      const second = await rotate({ graceSeconds: 3600 });
      const third = await rotate({ graceSeconds: 0 });
      expect(await statusOf(a, second.token)).toBe(401);
      expect(await b.token(name)).toBe(third.token);
      for (const live of [token, third.token, node.token])
        expect(await statusOf(b, live)).toBe(200);

      const tokens = await list('?all=true');
      expect(tokens).toMatchObject([
        { id: third.id, kind: 'current', state: 'live' },
        { id: second.id, kind: 'previous', state: 'expired' },
        { id: idOf(token), kind: 'previous', state: 'live' },
        { id: node.id, kind: 'node', state: 'live' },
      ]);
      expect(Date.parse(`${tokens[2].expiresAt}`) - Date.parse(`${tokens[1].issuedAt}`)).toBe(
        3.6e6,
      );
      expect(await list()).toHaveLength(3);
    });

    it('shows who still uses the replaced token, whichever server they asked', async () => {
      const { b, token, rotate, list } = await newPool(fleet, saying('a'));
      await rotate();
      await b.fetch(token);
      const used = { lastUsedAt: expect.any(String), lastUsedFrom: '127.0.0.1' };
      await expect.poll(list).toMatchObject([{ kind: 'current' }, { id: idOf(token), ...used }]);
      expect((await list())[0]).not.toHaveProperty('lastUsedAt');
    });
  });

  describe('revocation', () => {
    it('replaces the current token in the same step, and says so', async () => {
      const { name, a, b, token, list } = await newPool(fleet, saying('a'));
      const { headers } = await a.api(`DELETE /pools/${name}/tokens/${idOf(token)}`);
      expect(await statusOf(a, token)).toBe(401);
      const successor = await b.token(name);
      expect(headers['pilotlight-warning']).toContain(`${idOf(successor)} replaces it`);
      expect([await statusOf(b, token), await statusOf(b, successor)]).toEqual([401, 200]);
      expect(await list('?all=true')).toMatchObject([{ state: 'live' }, { state: 'revoked' }]);
    });

    it('ends one token on every server and no other, and is safe to repeat', async () => {
      const { name, a, b, token, rotate, create, revoke } = await newPool(fleet, saying('a'));
      const [current, doomed, spared] = [await rotate(), await create(), await create()];
      for (const ended of [token, doomed.token]) {
        expect(await statusOf(b, ended)).toBe(200);
        await revoke(idOf(ended));
        expect(await statusOf(a, ended)).toBe(401);
        await expect.poll(() => statusOf(b, ended)).toBe(401);
        await revoke(idOf(ended));
      }
      expect(await b.token(name)).toBe(current.token);
      expect(await statusOf(b, spared.token)).toBe(200);
    });

    it("does not reach another pool's token", async () => {
      const [ours, theirs] = await Promise.all(times(2, () => newPool(fleet, saying('a'))));
      const { id, token } = await theirs.create();
      expect((await ours.a.api(`DELETE /pools/${ours.name}/tokens/${id}`)).status).toBe(404);
      expect(await statusOf(ours.a, token)).toBe(200);
    });

    // The servers hold for longer than a test may take, so only the revocation can end the wait.
    it('refuses the requests that are being held', async () => {
      const { a, b, token, create, revoke } = await newPool(fleet, '{', 'failed');
      for (const doomed of [token, (await create()).token]) {
        const held = [a, b].map((server) => server.fetch(doomed, { headers: IGNITION_HEADERS }));
        for (const server of [a, b]) {
          await expect.poll(() => server.metric('ign_server_held_requests')).toBe(a === b ? 2 : 1);
        }
        await revoke(idOf(doomed));
        expect(await Promise.all(held)).toMatchObject([{ status: 401 }, { status: 401 }]);
      }
    });
  });

  it('puts no token or payload text in a log, metric, Event, list or error', async () => {
    const marker = 'PLANTED';
    const planted = (path: string, rest = '') => ({
      ignition: { version: '3.2.0' },
      storage: { files: [{ path, contents: { source: `data:,${marker}${rest}` } }] },
    });
    const wish = `${marker}-${randomUUID()}`;
    const pool = await newPool(fleet, JSON.stringify(planted('/a')), 'ready', wish);
    const { name, a, b, token } = pool;
    const node = await pool.create({ config: planted('/b'), maxUses: 1 });
    const { token: successor } = await pool.rotate();
    for (const one of [token, node.token]) expect((await b.fetch(one)).text).toContain(marker);
    await pool.revoke(idOf(token));
    await fleet.put(name, JSON.stringify(planted('/a', ' %')));
    await expect.poll(async () => (await a.pool(name)).failure).toBeDefined();

    const answers = await Promise.all([
      ...[token, node.token].map((ended) => a.fetch(ended)),
      a.api('GET /pools'),
      a.api('GET /pools', undefined, successor),
      a.api(`GET /pools/${name}/tokens?all=true`),
      a.api(`DELETE /pools/${name}/tokens/${successor}`),
      a.api(`POST /pools/${name}/tokens`, { config: planted('/b', ' %') }),
      a.api(`POST /pools/${name}/tokens`, { config: `{"a": ${marker}}` }),
      a.api(`POST /pools/${name}/tokens`, { maxUses: marker }),
    ]);
    await a.api(`POST /pools/${successor}/tokens`);
    const everything = [
      ...answers.map(({ text, headers }) => text + JSON.stringify(headers)),
      ...(await Promise.all([a.metrics(), b.metrics(), fleet.published()])),
      ...[a, b].map(({ child }) => child.output),
    ].join('\n');
    for (const secret of [marker, token, successor, node.token, a.adminToken]) {
      expect(everything).not.toContain(secret);
    }
  });

  it('keeps every acknowledged rotation, revocation and use through kill -9', async () => {
    const { name, a, token, rotate, create, revoke } = await newPool(fleet, saying('a'));
    const [spent, revoked, kept] = [await create({ maxUses: 1 }), await create(), await create()];
    const [graced, current] = [await rotate(), await rotate()];
    await Promise.all([a.fetch(spent.token), revoke(revoked.id), revoke(idOf(token))]);
    await fleet.crash();

    const [, server] = fleet.pair();
    const statuses = (tokens: string[]) => Promise.all(tokens.map((one) => statusOf(server, one)));
    expect(await statuses([token, revoked.token])).toEqual([401, 401]);
    // The kill may have come before the use was confirmed, and the store shows whether it did.
    const { status, headers } = await server.fetch(spent.token);
    expect([status, headers[REASON_HEADER]]).toEqual(
      (await fleet.hasOpenClaim(spent.token)) ? [503, 'use-pending'] : [401, 'token-spent'],
    );
    expect(await statuses([graced.token, current.token, kept.token])).toEqual([200, 200, 200]);
    expect(await server.token(name)).toBe(current.token);
  });
}
