import { motdConfig } from '../../support/release/machine-config.ts';
import { installRelease } from '../../support/release/release.ts';
import { HOLD_PORT } from './control-plane.ts';
import { isRender } from './pod-watch.ts';
import { failuresOf, PATIENTLY, payloadFor, ready, type Scenario } from './scenario.ts';

const HELD = motdConfig('held', { holdOnPort: HOLD_PORT });

/** How long pods may live, how many at once, and that none is forgotten. */
export function lifeScenarios(it: Scenario) {
  it('finishes a render of 60 s at the first attempt, by default', async (plane, expect) => {
    const server = await plane.serve();
    const token = await plane.addPool('slow', motdConfig('slow', { sleepSeconds: 60 }));
    await plane.renderPod();
    expect((await server.fetch(token)).status).toBe(503);

    await ready(server, 'slow');
    expect(failuresOf(server)).toEqual([]);
    expect(plane.watch.ever().filter(isRender)).toHaveLength(1);
  });

  it('keeps 12 pools on two replicas within --render-concurrency pods', async (plane, expect) => {
    // With three releases, lookups compete for the places too.
    const releases = [
      plane.release,
      await installRelease(plane.node),
      await installRelease(plane.node),
    ];
    const servers = await Promise.all([1, 2].map(() => plane.serve('--render-concurrency', '3')));
    const names = Array.from({ length: 12 }, (_, index) => `pool-${index}`);
    const tokens = await Promise.all(
      names.map((name, at) => plane.addPool(name, motdConfig(name), { release: releases[at % 3] })),
    );

    for (const server of servers) {
      for (const [at, name] of names.entries()) {
        await ready(server, name);
        expect((await payloadFor(server, tokens[at])).files['/etc/motd']).toBe(name);
      }
    }
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
    expect(plane.watch.mostLive()).toBe(3);
    expect(plane.watch.ever().filter(isRender)).toHaveLength(12);
    expect(plane.watch.ever()).toHaveLength(12 + releases.length);
  });

  it('serves the payload and leaves nothing when the rendering replica is killed', async (plane, expect) => {
    const servers = await Promise.all([plane.serve(), plane.serve()]);
    const token = await plane.addPool('workers', HELD);
    await plane.renderPod();
    const firstLeads = await servers[0].metric('ign_server_leader');
    const [leader, survivor] = firstLeads ? servers : servers.toReversed();

    await leader.stop('SIGKILL');
    await expect.poll(() => survivor.logs('pod adopted'), PATIENTLY).toHaveLength(1);
    await plane.letGo();

    await ready(survivor, 'workers');
    expect((await payloadFor(survivor, token)).files['/etc/motd']).toBe('held');
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
    expect(plane.watch.ever().filter(isRender)).toHaveLength(1);
  });

  it('removes what a crashed replica left for a pool that has since gone', async (plane, expect) => {
    const crashing = await plane.serve();
    await plane.addPool('workers', HELD);
    await plane.renderPod();
    await crashing.stop('SIGKILL');
    await plane.secrets.delete('workers');
    expect(await plane.leftovers()).not.toEqual([]);

    await plane.serve();
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
  });

  it('gives up the pod of a pool that is deleted', async (plane, expect) => {
    await plane.serve();
    await plane.addPool('workers', HELD);
    await plane.renderPod();
    await plane.secrets.delete('workers');
    await expect.poll(plane.leftovers, PATIENTLY).toEqual([]);
  });
}
