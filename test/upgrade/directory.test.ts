import { describe, expect, it } from 'vitest';
import { filesUnder } from '../stores/directory/site.ts';
import { expectFleet, fleetArgs, fleetFiles, populateFleet } from '../stores/fixtures/fleet.ts';
import { expectTokens } from '../stores/fixtures/suite.ts';
import { BROKEN, populate, WORKER } from '../stores/fixtures/write.ts';
import { configWith, saying } from '../support/configs.ts';
import { got } from '../support/machines.ts';
import { findPrograms } from '../support/programs.ts';
import { newSite } from '../support/site.ts';
import { bootFrom, change } from './nodes.ts';
import { type Build, buildRelease, CURRENT } from './release.ts';

const release = await buildRelease();

const BUTANE = `variant: fcos
version: 1.3.0
storage:
  files:
    - path: /etc/butane
      contents: { inline: translated }
`;

function siteWith(files: Record<string, string>) {
  const site = newSite(files);
  const serve = (build: Build, ...args: string[]) => {
    site.env.TESTED_COMMAND = build.env.TESTED_COMMAND;
    return site.serve(...args);
  };
  return { ...site, serve };
}

describe.skipIf(!(await findPrograms('ignition')))('a state directory', () => {
  it('goes from the release to this version and back, with all its tokens', async () => {
    const site = siteWith({
      'worker/config.ign': WORKER,
      'broken/config.ign': BROKEN,
      'edge/config.ign': saying('edge'),
    });
    const before = await site.serve(release);
    await before.until('edge');
    const shared = await before.userData('edge');
    const own = { maxUses: 3, hostname: 'edge-1', config: configWith({ '/etc/own': 'mine' }) };
    const limited = await change(before, 'POST /pools/edge/tokens', own);
    await change(before, 'POST /pools/edge/tokens/rotate', {});
    await bootFrom(before, limited.userData);
    const expected = await populate(before);

    const after = await site.serve(CURRENT);
    await expectTokens(after, expected);
    expect(await after.until('broken', 'failed')).toMatchObject({ failure: { stage: 'merge' } });
    const rotated = await change(after, 'POST /pools/edge/tokens/rotate', {});
    const revoked = await change(after, 'POST /pools/edge/tokens', {});
    await change(after, `DELETE /pools/edge/tokens/${revoked.id}`);
    const bootAll = async (server: typeof after) => {
      for (const userData of [shared, rotated.userData])
        expect((await bootFrom(server, userData)).read('/etc/word')).toBe('edge');
      const node = await bootFrom(server, limited.userData);
      expect([node.read('/etc/hostname').trim(), node.read('/etc/own')]).toEqual([
        'edge-1',
        'mine',
      ]);
      expect(await got(server, revoked.token)).toBe('401 token-revoked');
    };
    await bootAll(after);
    expect(await after.stop()).toBe(0);

    const back = await site.serve(release);
    await bootAll(back);
    expect(await got(back, limited.token)).toBe('401 token-spent');
    for (const server of [after, back])
      expect(server.logs().filter(({ level }) => level === 'error')).toEqual([]);
  });

  it('keeps what only this version knows while the release runs on it', async () => {
    const site = siteWith({ ...fleetFiles(), 'butane/config.bu': BUTANE });
    const before = await site.serve(CURRENT, ...fleetArgs(site.dir));
    const fleet = await populateFleet(before, (word) => site.write(fleetFiles(word)));
    await before.until('butane');
    expect(await before.stop()).toBe(0);
    const newKinds = () =>
      Object.entries(filesUnder(site.state)).filter(([path]) => /^(collection-|blobs)/.test(path));
    const stored = newKinds();
    expect(stored.length).toBeGreaterThan(10);

    const back = await site.serve(release);
    // The release cannot render these pools, and so serves their last payloads.
    for (const pool of ['fleet', 'butane']) await back.until(pool, 'stale');
    expect(await got(back, await back.token('fleet'))).toEqual({ '/etc/word': 'one' });
    expect(await got(back, await back.token('butane'))).toEqual({ '/etc/butane': 'translated' });
    expect(await got(back, fleet.tokens.canary)).toBe('401 token-unknown');
    expect(await back.stop()).toBe(0);
    expect(newKinds()).toEqual(stored);

    await expectFleet(await site.serve(CURRENT, ...fleetArgs(site.dir)), fleet);
  });
});
