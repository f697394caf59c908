import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { makeSite } from './site.ts';

it.each([
  ['short', 'state'],
  ['too long for a socket', `${'deep/'.repeat(40)}state`],
])('refuses a second server until the first closes, at a path that is %s', async (_, path) => {
  const site = makeSite();
  const stateDir = join(site.root, path);
  const first = await site.open({ stateDir });
  await expect(site.open({ stateDir })).rejects.toMatchObject({
    code: 'BadSetting',
    message: `--state-dir ${stateDir}: the state directory is in use by another Pilotlight server`,
  });
  await site.open({ stateDir: `${stateDir}-beside` });
  await first.close();
  expect(readdirSync(join(stateDir, '.lock'))).toEqual([]);
  await site.open({ stateDir });
});

it('never lets in more than one of several that start together', async () => {
  const site = makeSite();
  const results = await Promise.allSettled(Array.from({ length: 4 }, () => site.open()));
  const refusals = results.flatMap((result) => (result.status === 'rejected' ? result.reason : []));
  expect(refusals.length).toBeGreaterThanOrEqual(3);
  for (const { message } of refusals) expect(message).toContain('in use');
});
