import { once } from 'node:events';
import { describe, expect, it } from 'vitest';
import { elect, type ElectionTiming } from '../../src/kube/election.ts';
import { PeerDiscovery, type PeerTiming } from '../../src/kube/peer-discovery.ts';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import { findPrograms } from '../support/programs.ts';
import { useCluster } from './cluster.ts';

const QUICK = { leaseMs: 3000, termMs: 2000, renewMs: 200, retryMs: 50 };
/** So long that a takeover within a test can only follow a release. */
const ENDLESS = { ...QUICK, leaseMs: 3_600_000, termMs: 1_800_000 };

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('on a real API server', () => {
  const cluster = useCluster();

  describe('an election', () => {
    async function setUp(timing: ElectionTiming) {
      const context = await cluster();
      const history: string[] = [];
      async function campaign(identity: string, cleanUp = async () => {}, options = {}) {
        const replica = await context.join();
        const { client, log, signal } = replica;
        const election = { name: 'lead', identity, log, timing, ...options };
        const ended = (async () => {
          for await (const term of elect(client, election, signal)) {
            history.push(`+${identity}`);
            await once(term, 'abort');
            await cleanUp();
            history.push(`-${identity}`);
          }
        })();
        return { ...replica, ended };
      }
      const count = async (verb: string) =>
        (await context.api.requests({ user: context.account.user, verb })).length;
      /** Resolves after the candidates have sent that many more requests. */
      const after = async (more: number, verb: string) => {
        const target = (await count(verb)) + more;
        await expect.poll(() => count(verb)).toBeGreaterThanOrEqual(target);
      };
      const reaches = (...expected: string[]) => expect.poll(() => history).toEqual(expected);
      return { ...context, history, campaign, after, reaches };
    }

    it('has one winner of many, who keeps the lease through an edit by another client', async () => {
      const { campaign, history, leases, after } = await setUp(ENDLESS);
      await Promise.all(['a', 'b', 'c'].map((identity) => campaign(identity)));
      await expect.poll(() => history).toHaveLength(1);
      await leases.patch('lead', { metadata: { labels: { edited: 'yes' } } });
      await after(4, 'patch');
      expect(history).toHaveLength(1);
    });

    it('is handed over at shutdown, but only when the holder has cleaned up', async () => {
      const { campaign, after, reaches } = await setUp(ENDLESS);
      const first = await campaign('a', () => after(3, 'patch'));
      await reaches('+a');
      await campaign('b');
      first.stop.abort();
      await first.ended;
      await reaches('+a', '-a', '+b');
    });

    it('ends the term of a holder that is cut off before another begins', async () => {
      const { campaign, reaches } = await setUp(QUICK);
      const first = await campaign('a');
      await reaches('+a');
      const second = await campaign('b');
      first.relay.silence();
      await reaches('+a', '-a', '+b');

      await first.relay.recover();
      second.stop.abort();
      await reaches('+a', '-a', '+b', '-b', '+a');
    });

    it('has one leader when only one candidate has a long Lease and watches it', async () => {
      const { campaign, after, reaches, history } = await setUp(QUICK);
      const watching = { timing: { ...ENDLESS, renewMs: 3500 }, watch: true };
      const polling = await campaign('a');
      await reaches('+a');
      const patient = await campaign('b', undefined, watching);
      await after(20, 'patch');
      expect(history).toEqual(['+a']);

      polling.relay.silence();
      await reaches('+a', '-a', '+b');
      // The holder renews less often than this candidate's own Lease would last.
      await campaign('c');
      await after(2, 'patch');
      expect(history).toHaveLength(3);
      patient.stop.abort();
      await reaches('+a', '-a', '+b', '-b', '+c');
    });

    it('does not let a process pass as another of the same name', async () => {
      const { campaign, after, history, reaches } = await setUp(ENDLESS);
      await campaign('a');
      await reaches('+a');
      await campaign('a');
      await after(5, 'get');
      expect(history).toEqual(['+a']);
    });

    it.each(['1999', '2999'])('takes no notice of a holder whose clock says %s', async (year) => {
      const { campaign, leases, reaches } = await setUp(QUICK);
      const renewTime = `${year}-01-01T00:00:00.000000Z`;
      const spec = { holderIdentity: 'gone', leaseDurationSeconds: 1, renewTime };
      await leases.create({ metadata: { name: 'lead' }, spec });
      const startedAt = performance.now();
      await campaign('a');
      await reaches('+a');
      expect(performance.now() - startedAt).toBeGreaterThan(1000);
    });

    it('has no two terms at once when the Lease is deleted', async () => {
      const { campaign, leases, after, reaches } = await setUp(ENDLESS);
      await campaign('a');
      await reaches('+a');
      await campaign('b');
      await after(2, 'get');
      await leases.delete('lead');
      await reaches('+a', '-a', '+a');
    });

    it('gives the holder a new term after an outage', async () => {
      const { campaign, reaches } = await setUp(QUICK);
      const { relay, logged } = await campaign('a');
      await reaches('+a');
      await relay.refuse();
      await reaches('+a', '-a');
      await relay.recover();
      await reaches('+a', '-a', '+a');
      expect(logged('cannot renew the lease')).toHaveLength(1);
    });
  });

  describe('peer discovery', () => {
    async function setUp(timing: Partial<PeerTiming> = {}) {
      const context = await cluster();
      async function announce(identity: string, address: Parameters<PeerDiscovery['announce']>[0]) {
        const replica = await context.join();
        const options = { identity, log: replica.log, timing: { checkMs: 50, ...timing } };
        const discovery = new PeerDiscovery(replica.client, options);
        return { ...replica, discovery, ended: discovery.announce(address, replica.signal) };
      }
      return { ...context, announce };
    }

    it('shows the others, follows a changed certificate, and drops one that leaves', async () => {
      const { announce, leases } = await setUp();
      const url = 'https://b.test';
      let cert: string | undefined = 'first';
      const { discovery } = await announce('Not a name!', { url: 'https://a.test' });
      const other = await announce('b', () => ({ url, cert }));
      for (cert of ['first', 'second', undefined]) {
        await expect.poll(() => discovery.peers()).toEqual([{ identity: 'b', url, cert }]);
      }
      await expect.poll(() => other.discovery.peers()).toMatchObject([{ identity: 'Not a name!' }]);

      other.stop.abort();
      await other.ended;
      expect([await discovery.peers(), (await leases.list()).length]).toEqual([[], 1]);
    });

    it('skips a silent replica, then deletes its Lease, and lets it return', async () => {
      const { announce, leases } = await setUp({ renewMs: 200, liveMs: 1000, deadMs: 3000 });
      await leases.create({ metadata: { name: 'unrelated' } });
      const { discovery } = await announce('a', { url: 'https://a.test' });
      const { relay } = await announce('b', { url: 'https://b.test' });
      await expect.poll(() => discovery.peers()).toHaveLength(1);
      await relay.refuse();
      await expect
        .poll(async () => [await discovery.peers(), (await leases.list()).length])
        .toEqual([[], 3]);
      await expect.poll(() => leases.list()).toHaveLength(2);
      await relay.recover();
      await expect.poll(() => discovery.peers()).toHaveLength(1);
      expect(await leases.get('unrelated')).toBeDefined();
    });
  });
});
