import { expect, it, onTestFinished } from 'vitest';
import { TaskContext } from '../../src/ignition/engine.ts';
import { addressOfPool } from '../../src/pools/ignition-pool/name.ts';
import { saying } from '../support/configs.ts';
import { engine } from '../support/engine.ts';
import { newRenderFixture, scripted } from '../support/render-fixture.ts';

const namespaceOf = (pool = '') => addressOfPool(pool, 'own').namespace;
const BIG = ['a:1', 'a:2', 'a:3', 'a:4', 'a:5', 'a:6'];

const scriptedPools = (names: string[]) =>
  Object.fromEntries(names.map((name) => [`${name}/pool.yaml`, scripted(name)]));
const mergePools = (names: string[]) =>
  Object.fromEntries(names.map((name) => [`${name}/a.ign`, saying(name)]));

/** Gives a promise that stays pending for as long as the test runs. */
function untilTheEnd() {
  return new Promise<void>((resolve) => onTestFinished(() => resolve()));
}

it('renders the namespaces in turn', async () => {
  const fixture = await newRenderFixture(scriptedPools([...BIG, 'b:1', 'b:2', 'own']));
  fixture.lead({ namespaceOf, concurrency: 1 });
  for (let index = 0; index < 5; index++) (await fixture.render(index)).finish();
  const order = fixture.renders.slice(0, 5).map(({ input }) => namespaceOf(input));
  expect(order.slice(0, 3).sort()).toEqual(['a', 'b', 'own']);
  expect(order.slice(3).sort()).toEqual(['a', 'b']);
});

it('renders a pool with the input of one in a backlog, without waiting for that', async () => {
  const fixture = await newRenderFixture(scriptedPools(BIG));
  fixture.lead({ namespaceOf, concurrency: 2 });
  const { input: running } = await fixture.render(0);
  const waiting = BIG.findLast((name) => name !== running) ?? '';
  fixture.write({ 'b:1/pool.yaml': scripted(waiting) });
  (await fixture.render(1)).finish();
  await fixture.until('b:1');
  expect(fixture.renders.map(({ input }) => input)).toEqual([running, waiting]);
});

it("merges a pool while another namespace's merges do not end", async () => {
  const fixture = await newRenderFixture(mergePools(BIG));
  const stuck = untilTheEnd();
  const started: string[] = [];
  async function checkPayload(bytes: Uint8Array, context?: unknown) {
    started.push(namespaceOf(context instanceof TaskContext ? context.pool : undefined));
    if (started.at(-1) === 'a') await stuck;
    return engine.checkPayload(bytes);
  }
  fixture.lead({ namespaceOf, engine: { ...engine, checkPayload } });
  await expect.poll(() => started.length).toBeGreaterThanOrEqual(3);
  fixture.write(mergePools(['b:1']));
  await fixture.until('b:1');
  expect(started).toEqual(['a', 'a', 'a', 'b']);
});

it("publishes a pool, and rotates its token, while another namespace's writes do not end", async () => {
  const fixture = await newRenderFixture(mergePools(BIG));
  const stuck = untilTheEnd();
  const { pools } = fixture.store;
  const update = pools.update.bind(pools);
  let held = 0;
  pools.update = async (name, change) => {
    if (namespaceOf(name) === 'a') await (held++, stuck);
    return update(name, change);
  };
  fixture.lead({ namespaceOf, rotateEveryMs: 200 });
  await expect.poll(() => held).toBeGreaterThanOrEqual(6);
  fixture.write(mergePools(['b:1']));
  await fixture.until('b:1');
  await expect.poll(() => fixture.rotations.count).toBeGreaterThan(0);
  // The publish queue and the token controller have each given `a` three of their four consumers.
  expect(held).toBe(6);
});
