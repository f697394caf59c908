import { inParallel } from '../client.ts';
import type { Fixture } from '../fixture.ts';
import { idleMiB } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const SIZES = [50, 500];
/** docs/performance.md allows this much for an idle server, besides its payloads. */
const BASE_MIB = 100;

/** Checks the documented formula for idle memory, after a restart with many distinct payloads. */
export async function payloads(fixture: Fixture): Promise<void> {
  const bodies = Array.from({ length: Math.max(...SIZES) }, (_, pool) => workerPayload(`p${pool}`));
  for (const pools of SIZES) {
    const folder = `pools-${pools}`;
    const own = bodies.slice(0, pools);
    for (const [pool, body] of own.entries()) fixture.write(`${folder}/p${pool}/a.ign`, body);
    const first = await fixture.launch(folder).listening();
    await inParallel(pools, 1, (pool) => first.until(`p${pool}`));
    await first.stop();

    const server = await fixture.launch(folder).listening();
    const [rss] = await idleMiB(server.child);
    const payloadMiB = own.reduce((sum, { length }) => sum + length, 0) / 2 ** 20;
    figure(
      `Cached, ${pools} pools`,
      (await server.metric('ign_server_cache_bytes')) / 2 ** 20,
      'MiB',
    );
    atMost(
      Math.round(BASE_MIB + payloadMiB),
      `Idle RSS after a restart, ${pools} pools`,
      rss,
      'MiB',
    );
    await server.stop();
  }
}
