import { gunzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { UseCounter } from '../../src/tokens/use-counter.ts';
import {
  expectFleet,
  type Fleet,
  fleetPatch,
  fleetSecret,
  populateFleet,
} from '../stores/fixtures/fleet.ts';
import {
  expectIgnitionPool,
  type IgnitionPoolTokens,
  populateIgnitionPool,
} from '../stores/fixtures/ignition-pool.ts';
import { openStore } from '../stores/kubernetes/namespace.ts';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import { HOUR_MS } from '../support/clock.ts';
import { useApiServer } from '../support/cluster.ts';
import { saying, wordIn } from '../support/configs.ts';
import { installIgnitionPoolCrd } from '../support/ignition-pool-crd.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { got } from '../support/machines.ts';
import { findPrograms } from '../support/programs.ts';
import type { ServerProcess } from '../support/server-process.ts';
import { nodePoolSecret, tokenSecret } from '../support/token-secret.ts';
import { waitUntil } from '../support/wait-until.ts';
import { expectKept } from './interface/facts.ts';
import { metricFacts } from './interface/server.ts';
import { bootFrom, bootWhileTokensChange, change } from './nodes.ts';
import { buildRelease } from './release.ts';
import { leads, type MixedCluster, newMixedCluster } from './replicas.ts';

const release = await buildRelease();
const hasPrograms = await findPrograms('ignition', ...API_SERVER_PROGRAMS);

const NEW_KINDS = /^pilotlight-(record|blob|ignition-pool-token)-/;
/** Its gzip data is damaged, which is a failure that the two versions store under different keys. */
const UNDECODABLE = 'H4sIAAAA';

// The tests are the steps of one story, in order: a roll-out, a way back, and the roll-out again.
describe.skipIf(!hasPrograms)('a replica of the release beside one of this version', () => {
  const api = useApiServer();
  const whenDone = untilSuiteEnds();
  let cluster: MixedCluster;
  let oldReplica: ServerProcess;
  let newReplica: ServerProcess;
  let earlier: object;
  let fleet: Fleet;
  let web: IgnitionPoolTokens;
  let storedByNew: string[];
  let releasedMetrics: string[];

  const bootFromBoth = () =>
    bootWhileTokensChange([oldReplica, newReplica], { pool: 'worker', word: 'worker', earlier });
  const renders = async () => ({
    byNew: await newReplica.renders(),
    byOld: await oldReplica.renders(),
  });
  const newKinds = async () =>
    (await cluster.secrets.list())
      .map(({ metadata }) => metadata.name)
      .filter((name) => NEW_KINDS.test(name));

  /** Checks the keys that HyperShift reads, after a write to each pool through each replica. */
  async function expectStatusKeys() {
    for (const replica of [oldReplica, newReplica]) {
      for (const pool of ['worker', 'undecodable'])
        await change(replica, `POST /pools/${pool}/tokens/rotate`, {});
      const { reason, payload } = await cluster.data('worker');
      expect(reason).toBe('AsExpected');
      expect(wordIn(gunzipSync(Buffer.from(payload, 'base64')))).toBe('worker');
      await expect
        .poll(() => cluster.data('undecodable'))
        .toMatchObject({
          reason: 'InvalidConfig',
          message: 'failed to decode and decompress config: its gzip data is damaged',
        });
    }
  }

  beforeAll(async () => {
    await installIgnitionPoolCrd(api());
    cluster = await newMixedCluster(api(), release, whenDone);
    const inPlace = { upgradeType: 'InPlace' };
    await cluster.secrets.create(nodePoolSecret('worker', saying('worker'), {}, inPlace));
    await cluster.secrets.create(tokenSecret('undecodable', { config: UNDECODABLE }));
    oldReplica = await cluster.serveOld();
    await oldReplica.until('worker');
    await oldReplica.until('undecodable', 'failed');
    earlier = await oldReplica.userData('worker');
    await bootFrom(oldReplica, earlier);
    releasedMetrics = await metricFacts(oldReplica);
  });

  it('fails no boot while this version leads, and each pool renders once more', async () => {
    newReplica = await cluster.serveNew();
    await oldReplica.stop();
    await leads(newReplica);
    oldReplica = await cluster.serveOld();
    await bootFromBoth();
    await expectStatusKeys();
    await expect.poll(renders).toEqual({ byNew: 2, byOld: 0 });
    expectKept(releasedMetrics, await metricFacts(newReplica), [
      'ign_server_get_request{nodePool="clusters/workers"}',
    ]);
  });

  it('fails no boot while the release leads, and each pool renders once more', async () => {
    await cluster.secrets.create(fleetSecret());
    const edit = (word: string) => cluster.secrets.patch('fleet', fleetPatch(word));
    fleet = await populateFleet(newReplica, edit);
    web = await populateIgnitionPool(newReplica, api(), cluster.namespace);
    await newReplica.stop();
    storedByNew = await newKinds();
    await leads(oldReplica);
    newReplica = await cluster.serveNew();
    await bootFromBoth();
    await expectStatusKeys();
    await expect.poll(renders).toEqual({ byNew: 0, byOld: 3 });
  });

  it('shows the nodes of both on either', async () => {
    const tokenIds = [];
    for (const replica of [oldReplica, newReplica]) {
      const { id, userData } = await change(replica, 'POST /pools/worker/tokens', {});
      await bootFrom(replica, userData);
      tokenIds.push(id);
    }
    const nodes = expect.arrayContaining(
      tokenIds.map((tokenId) => expect.objectContaining({ tokenId, outcome: 'served' })),
    );
    for (const replica of [oldReplica, newReplica]) {
      const list = await change(replica, 'GET /nodes?pool=worker');
      expect([list.nodes, list.partial]).toEqual([nodes, undefined]);
    }
  });

  describe('while this version has claimed the last use of a token', () => {
    async function claimLastUse() {
      const limits = { maxUses: 1, ttlSeconds: 3600 };
      const { id, token } = await change(oldReplica, 'POST /pools/worker/tokens', limits);
      const store = await openStore(api(), cluster);
      const uses = new UseCounter(store.nodeTokens);
      const claim = uses.claim(digestOf(token));
      expect(await claim.granted).toBe(true);
      const close = (outcome: 'sent' | 'unsent') => (claim.close(outcome), uses.settled());
      return { id, token, close };
    }

    it('gives out no further use, and serves the one that is given back', async () => {
      const { token, close } = await claimLastUse();
      expect(await got(oldReplica, token)).toBe('401 token-expired');
      await close('unsent');
      // The release reads the store again before it refuses an expired token, so this needs no wait.
      expect(await got(oldReplica, token)).toEqual({ '/etc/word': 'worker' });
      await expect.poll(() => got(newReplica, token)).toBe('401 token-spent');
    });

    it('stores a revocation through the release', async () => {
      const { id, token, close } = await claimLastUse();
      await change(oldReplica, `DELETE /pools/worker/tokens/${id}`);
      await close('unsent');
      for (const replica of [oldReplica, newReplica])
        await expect.poll(() => got(replica, token)).toBe('401 token-revoked');
    });
  });

  it("keeps all of this version's records through the release's garbage collection", async () => {
    const writesToPools = async () =>
      (await cluster.writes()).filter(({ name }) => name && !name.startsWith('pilotlight-'));
    const before = await writesToPools();
    const withdrawn = fleet.revisions.find(({ number }) => number === 2).digest;
    const unneeded = [withdrawn, (await newReplica.pool('web')).payload.digest];
    const removed = () => oldReplica.logs('payload removed').map(({ digest }) => digest);
    // A sweep removes what an earlier one found unneeded, if the clock has moved ten minutes since.
    cluster.oldClock.set(HOUR_MS);
    await waitUntil('the release to remove the payloads that it sees no pool for', async () =>
      unneeded.every((digest) => removed().includes(digest)),
    );

    expect(await writesToPools()).toEqual(before);
    const touched = (await cluster.oldWrites()).filter(({ name }) => NEW_KINDS.test(name ?? ''));
    expect(touched).toEqual([]);
    const lasting = storedByNew.filter((name) => !name.includes('node-history'));
    expect(await newKinds()).toEqual(expect.arrayContaining(lasting));
    expect(oldReplica.logs().filter(({ level }) => level === 'error')).toEqual([]);
  });

  it('ignores pins, machines and IgnitionPools, until this version leads again', async () => {
    const files = await got(newReplica, await oldReplica.token('fleet'));
    expect(files).toMatchObject({ '/etc/word': 'three' });
    expect(await got(oldReplica, fleet.tokens.canary)).toBe('401 token-unknown');
    expect(await got(oldReplica, web.shared)).toBe('401 token-unknown');
    await oldReplica.stop();
    await leads(newReplica);
    await expectIgnitionPool(newReplica, api(), cluster.namespace, web);
    // What the release published, which lacks the templates, is kept as a revision of its own.
    const [candidate, ...older] = fleet.revisions;
    const revisions = [
      { number: 4, digest: candidate.digest, state: 'skipped' },
      { ...candidate, renderedAt: expect.any(String) },
      ...older,
    ];
    await expectFleet(newReplica, { ...fleet, revisions });
  });
});
