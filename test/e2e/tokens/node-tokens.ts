import { describe, expect, it } from 'vitest';
import { configWith, saying } from '../../support/configs.ts';
import { bootNode } from '../../support/ignition.ts';
import { findPrograms } from '../../support/programs.ts';
import { type Fleet, newPool, renders, statusOf, times } from './fleet.ts';

const ignition = await findPrograms('ignition');

const REBOOTING = configWith({}, '3.3.0', { kernelArguments: { shouldExist: ['quiet'] } });
/** Valid alone, but fatal together with a file under that path. */
const LINK = JSON.stringify({
  ignition: { version: '3.2.0' },
  storage: { links: [{ path: '/opt/site', target: '/var/site' }] },
});
const UNDER_LINK = configWith({ '/opt/site/address': '192.0.2.7' });

/** What every store promises of node tokens. */
export function nodeTokenCases(fleet: Fleet) {
  describe('a node token', () => {
    it('works on every server at once, and is stored only as a digest', async () => {
      const { b, create } = await newPool(fleet, saying('a'));
      const { id, token } = await create();
      expect(await statusOf(b, token)).toBe(200);
      const stored = await fleet.stored();
      expect(stored).toContain(id);
      expect(stored).not.toContain(token);
    });

    it('ends with its lifetime', async () => {
      const { b, create, list } = await newPool(fleet, saying('a'));
      const [long, short] = [await create({ ttlSeconds: 3600 }), await create({ ttlSeconds: 1 })];
      await expect.poll(() => statusOf(b, short.token)).toBe(401);
      expect(await statusOf(b, long.token)).toBe(200);
      expect((await list('?all=true'))[1]).toMatchObject({ id: short.id, state: 'expired' });
    });

    it.each([1, 3])('with %i uses serves that many of 20 simultaneous fetches', async (maxUses) => {
      const { a, b, create, list } = await newPool(fleet, saying('a'));
      const { id, token } = await create({ maxUses, ttlSeconds: 3600 });
      // Both servers know the token before the race, so that neither starts late.
      for (const server of [a, b]) expect(await statusOf(server, token, 'HEAD')).toBe(200);

      const statuses = await Promise.all(times(20, (index) => statusOf(index % 2 ? a : b, token)));
      expect(statuses.sort()).toEqual(times(20, (index) => (index < maxUses ? 200 : 401)));
      const [, listed] = await list('?all=true');
      expect(listed).toMatchObject({ id, state: 'spent', uses: maxUses });
      expect(Date.parse(`${listed.expiresAt}`)).toBeLessThanOrEqual(Date.now());
    });

    it('spends no use on a 503', async () => {
      const { a, b, create, edit } = await newPool(fleet, '{', 'failed');
      const { token } = await create({ maxUses: 1, hostname: 'early' });
      expect([await statusOf(a, token), await statusOf(b, token)]).toEqual([503, 503]);
      await edit(saying('mended'));
      expect([await statusOf(a, token), await statusOf(b, token)]).toEqual([200, 401]);
    });

    it('is refused a single use if the pool or its own config has kernel arguments', async () => {
      const [rebooting, plain] = await Promise.all([
        newPool(fleet, REBOOTING),
        newPool(fleet, saying('a')),
      ]);
      for (const [{ a, name }, config] of [[rebooting], [plain, REBOOTING]] as const) {
        const { status, json } = await a.api(`POST /pools/${name}/tokens`, { maxUses: 1, config });
        expect([status, json.detail]).toEqual([400, expect.stringMatching(/^maxUses: .* reboot/)]);
      }
      await rebooting.create({ maxUses: 2 });
    });

    it('keeps its single use while kernel arguments that came later are there', async () => {
      const { b, create, edit } = await newPool(fleet, saying('a'));
      const { token } = await create({ maxUses: 1 });
      await edit(REBOOTING);
      const { status, text } = await b.fetch(token);
      expect([status, text]).toEqual([503, expect.stringContaining('kernel arguments')]);
      await edit(saying('a'));
      expect(await statusOf(b, token)).toBe(200);
    });
  });

  describe("a node token's own content", () => {
    it.skipIf(!ignition)('reaches that node alone, intact, with no render', async () => {
      const { b, token, create } = await newPool(fleet, saying('shared'));
      const before = await renders(fleet);
      for (const [hostname, asText] of [
        ['one.example.test', false],
        ['two', true],
      ] as const) {
        const script = `[Service]\nExecStart=/bin/echo "${hostname}'s" \\"é\\" $HOME\n\n`;
        const config = {
          ignition: { version: '3.3.0' },
          systemd: { units: [{ name: 'own.service', contents: script }] },
        };
        const body = { hostname, maxUses: 1, config: asText ? JSON.stringify(config) : config };
        const { userData } = await create(body);
        const node = await bootNode(userData, { signal: AbortSignal.timeout(100_000) });
        expect(node.read('/etc/hostname')).toBe(`${hostname}\n`);
        expect(node.read('/etc/systemd/system/own.service')).toBe(script);
        expect(node.read('/etc/word')).toBe('shared');
      }
      expect((await b.fetch(token)).text).not.toMatch(/hostname|own\.service/);
      expect(await renders(fleet)).toBe(before);
    });

    it('is refused if it does not fit the payload', async () => {
      const { name, a, list } = await newPool(fleet, LINK);
      const { status, json } = await a.api(`POST /pools/${name}/tokens`, { config: UNDER_LINK });
      expect([status, json.detail]).toEqual([400, expect.stringMatching(/^config:.*link/)]);
      expect(await list()).toHaveLength(1);
    });

    it('waits, with the reason logged, while a later payload conflicts with it', async () => {
      const { b, token, create, edit } = await newPool(fleet, saying('a'));
      const node = await create({ config: UNDER_LINK });
      expect(await statusOf(b, node.token)).toBe(200);
      await edit(LINK);
      expect([await statusOf(b, node.token), await statusOf(b, token)]).toEqual([503, 200]);
      await expect
        .poll(() => b.logs('request').findLast(({ tokenId }) => tokenId === node.id))
        .toMatchObject({ reason: 'node-config-conflict', detail: expect.stringContaining('link') });
      await edit(saying('b'));
      expect(await statusOf(b, node.token)).toBe(200);
    });
  });
}
