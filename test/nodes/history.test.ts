import { pino } from 'pino';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { PilotlightError } from '../../src/base/errors.ts';
import { type Fetch, fetchState } from '../../src/delivery/fetch.ts';
import { DAY_MS, withoutFirstFetches } from '../../src/nodes/fetches.ts';
import { HistoryWriter } from '../../src/nodes/history-writer.ts';
import { NodeHistory } from '../../src/nodes/history.ts';
import { NODE_HISTORY } from '../../src/nodes/segments.ts';
import { PoolIndex } from '../../src/pools/pool-index.ts';
import { StoredCollection } from '../../src/stores/collection.ts';

const NOW = Date.now();

function fetchAt(ms: number, rest: Partial<Fetch> = {}): Fetch {
  const node = { address: '192.0.2.1', userAgent: 'Ignition/2.14.0', tokenId: 'token' };
  const times = { fetchedAt: NOW + ms, dueAt: NOW + ms + 1 };
  return { id: `${ms}`, pool: 'a', poolUid: 'a', digest: 'digest', ...node, ...times, ...rest };
}

/** A store in memory that can fail, and replicas that share it. */
function newStore() {
  const log = pino({ level: 'silent' });
  const store = { isDown: false, writes: 0 };
  const texts = {
    describe: (id: string) => id,
    async update(id: string, change: () => string | null | undefined) {
      if (store.isDown) throw new PilotlightError('Unavailable', 'down');
      const text = change();
      if (text === undefined) return;
      store.writes++;
      segments.observe(id, text ?? undefined);
    },
  };
  const segments = new StoredCollection(NODE_HISTORY, texts, log);
  const index = new PoolIndex();
  const source = { kind: 'merge' as const, files: [] };
  index.putPool({ name: 'a', uid: 'a', source, keyring: { previous: [] } });

  function replica(confirmedNow = Date.now) {
    const closed = new AbortController();
    onTestFinished(() => closed.abort());
    const history = new NodeHistory(index);
    const options = { history, segments, confirmedNow, log };
    return { history, writer: new HistoryWriter(options, closed.signal) };
  }
  const stored = () => [...segments.records.values()].flatMap(({ entries }) => entries);
  return { store, index, replica, stored };
}

describe('the node history', () => {
  it("keeps a machine's latest fetch, in whichever order the replicas store theirs", async () => {
    const [first, second] = [fetchAt(1, { machine: 'm' }), fetchAt(2, { machine: 'm' })];
    const booted = { ...second, bootedAt: NOW + 3, revision: 7 };
    for (const order of [
      [first, second, booted],
      [booted, second, first],
      [second, booted, { ...first, bootedAt: NOW + 4 }],
    ]) {
      const { replica } = newStore();
      const replicas = order.map(() => replica());
      order.forEach((fetch, at) => replicas[at].history.noteCheckIn(fetch));
      for (const { writer } of replicas) await writer.flush();
      for (const { history } of [...replicas, replica()]) {
        expect(history.ofMachine('m')).toEqual(booted);
      }
    }
  });

  it('counts a new fetch as the latest, though a clock that ran ahead dated the one before', async () => {
    const { replica } = newStore();
    const { history, writer } = replica();
    history.noteCheckIn(fetchAt(365 * DAY_MS, { machine: 'm', bootedAt: NOW + 366 * DAY_MS }));
    await writer.flush();
    for (const ms of [1, 2]) {
      const fetch = history.asNewest(fetchAt(ms, { machine: 'm' }));
      expect(history.noteCheckIn(fetch)).toBe(true);
      expect(history.noteCheckIn({ ...fetch, bootedAt: NOW + 3 })).toBe(true);
      await writer.flush();
      expect(replica().history.ofMachine('m')).toMatchObject({ fetchedAt: NOW + ms });
    }
  });

  it('forgets a deleted machine on every replica, until one of that name fetches', async () => {
    const { replica } = newStore();
    const [served, deleting] = [replica(), replica()];
    const old = fetchAt(-2, { machine: 'm' });
    served.history.noteCheckIn(old);
    deleting.history.forgetMachine('m');
    for (const { writer } of [deleting, served]) await writer.flush();
    expect(served.history.noteCheckIn({ ...old, bootedAt: NOW })).toBe(false);
    for (const { history } of [served, deleting, replica()]) {
      expect(history.ofMachine('m')).toBeUndefined();
      expect(history.nodes()).toEqual([]);
    }

    served.history.noteCheckIn(served.history.asNewest(fetchAt(1, { machine: 'm' })));
    await served.writer.flush();
    expect(replica().history.ofMachine('m')).toMatchObject({ id: '1' });
  });

  it('stays bounded in a flood, which displaces no machine', async () => {
    const { replica, stored } = newStore();
    const { history, writer } = replica();
    history.noteCheckIn(fetchAt(0, { machine: 'm' }));
    for (let ms = 1; ms <= 30_000; ms++) {
      history.noteCheckIn(fetchAt(ms));
      if (ms % 5000 === 0) await writer.flush();
    }
    expect(stored().length).toBeLessThan(25_000);
    const restarted = replica().history;
    expect(
      restarted
        .nodes()
        .map(({ fetchedAt }) => fetchedAt - NOW)
        .sort((a, b) => a - b),
    ).toEqual([0, ...Array.from({ length: 10_000 }, (_, at) => 20_001 + at)]);
  });

  it('writes seldom under steady load, and catches up after an outage', async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const { store, replica } = newStore();
    const { history } = replica();
    for (let tenth = 0; tenth < 600; tenth++) {
      history.noteCheckIn(fetchAt(tenth));
      await vi.advanceTimersByTimeAsync(100);
    }
    expect(store.writes).toBeLessThanOrEqual(10);
    expect(replica().history.nodes().length).toBeGreaterThanOrEqual(500);

    store.isDown = true;
    history.noteCheckIn(fetchAt(600));
    await vi.advanceTimersByTimeAsync(60_000);
    store.isDown = false;
    await vi.advanceTimersByTimeAsync(10_000);
    expect(replica().history.nodes()).toHaveLength(601);
  });

  it('drops an old node from the store, and a machine only once it has left the inventory', async () => {
    const { index, replica, stored } = newStore();
    const { history, writer } = replica(() => NOW + 8 * DAY_MS);
    index.machines.replace([{ name: 'm', pool: 'a', variables: {} }]);
    history.noteCheckIn(fetchAt(0));
    history.noteCheckIn(fetchAt(1, { machine: 'm' }));
    await writer.flush();
    await writer.sweep();
    expect(stored()).toMatchObject([{ machine: 'm' }]);

    index.machines.replace([]);
    await writer.sweep();
    expect(stored()).toHaveLength(1);
    await writer.sweep();
    expect(stored()).toEqual([]);
  });
});

// Each letter is a fetch from one address with one token, and `B` is one that checked in.
it.each([
  ['f', ['overdue']],
  ['ff', ['overdue']],
  ['fB', ['booted']],
  ['ffBB', ['booted', 'booted']],
  ['fffB', ['overdue', 'booted']],
  ['Bf', ['booted', 'overdue']],
])('counts the fetches %s of a payload with kernel arguments as %j', (letters, states) => {
  const fetches = [...letters].map((letter, at) =>
    fetchAt(at, { hasKernelArguments: true, bootedAt: letter === 'B' ? NOW + 9 : undefined }),
  );
  expect(withoutFirstFetches(fetches).map((one) => fetchState(one, NOW + 99))).toEqual(states);
});
