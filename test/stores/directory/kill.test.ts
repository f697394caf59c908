import { randomInt } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { expect, it, onTestFinished } from 'vitest';
import { Child } from '../../support/child.ts';
import { makeSite } from './site.ts';

const KILLS = 10;

async function siteWithWriter() {
  const site = makeSite({ 'worker/a.ign': '' });
  const outfile = join(site.root, 'writer.cjs');
  const entryPoints = [fileURLToPath(new URL('writer.ts', import.meta.url))];
  await build({ entryPoints, outfile, bundle: true, platform: 'node' });
  const startWriter = async () => {
    const writer = new Child([process.execPath, outfile, site.poolsDir, site.stateDir]);
    onTestFinished(() => writer.kill());
    for (const kind of ['rotation', 'revocation', 'payload']) {
      await expect.poll(() => writer.output).toContain(`${kind} `);
    }
    return writer;
  };
  return { ...site, startWriter };
}

it('loses no acknowledged write and tears none, whenever it is killed', async () => {
  const site = await siteWithWriter();
  for (let kill = 0; kill < KILLS; kill++) {
    const writer = await site.startWriter();
    await sleep(randomInt(50));
    await writer.kill('SIGKILL');
    const acknowledged = (kind: string) =>
      writer.output.match(new RegExp(`(?<=${kind} )\\w{64}`, 'g'))!;

    const store = await site.open();
    await store.sync();
    for (const digest of acknowledged('rotation')) {
      expect(store.index.bindings(digest)).toHaveLength(1);
    }
    for (const digest of acknowledged('revocation')) {
      expect(store.index.nodeToken(digest)?.ended?.as).toBe('revoked');
    }
    const payloads = await store.payloads.list();
    expect(payloads).toEqual(expect.arrayContaining(acknowledged('payload')));
    for (const digest of payloads) {
      await store.payloads.read(digest);
      await store.payloads.delete(digest);
    }
    await store.close();
    const names = readdirSync(site.stateDir, { recursive: true, encoding: 'utf8' });
    expect(names.filter((name) => /^\.(lock|drafts)\//.test(name))).toEqual([]);
  }
});

it('is refused while another process has the directory, even a stopped one', async () => {
  const site = await siteWithWriter();
  const writer = await site.startWriter();
  void writer.kill('SIGSTOP');
  await expect(site.open()).rejects.toThrow('in use by another Pilotlight server');
  await writer.kill('SIGKILL');
  await site.open();
});
