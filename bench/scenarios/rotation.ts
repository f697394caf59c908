import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { digestOf } from '../../src/base/digest.ts';
import type { Fixture } from '../fixture.ts';
import { atMost } from '../report.ts';

const ROTATIONS = 100;

/** Rotates the token of a pool that has many replaced tokens in their grace period. */
export async function rotation(fixture: Fixture): Promise<void> {
  for (const live of [200, 2000]) {
    const pools = `pools-${live}`;
    fixture.write(`${pools}/worker/a.ign`, '{"ignition":{"version":"3.2.0"}}');
    const first = await fixture.launch(pools).listening();
    await first.until('worker');
    await first.stop();
    addLiveTokens(fixture, `${pools}-state/records/worker.json`, live);

    const server = await fixture.launch(pools).listening();
    // A grace of 0 keeps the number of live tokens the same.
    const rotateMany = async () => {
      for (let count = 0; count < ROTATIONS; count++) {
        const answer = await server.api('POST /pools/worker/tokens/rotate', { graceSeconds: 0 });
        if (answer.status !== 200) throw new Error(`no rotation: ${answer.text}`);
      }
    };
    await rotateMany();
    const before = mainThreadMs(server.child.pid);
    await rotateMany();
    const eachMs = (mainThreadMs(server.child.pid) - before) / ROTATIONS;
    atMost(10, `Serving thread per rotation, ${live} live tokens`, eachMs, 'ms');
    await server.stop();
  }
}

function addLiveTokens(fixture: Fixture, file: string, length: number): void {
  const record = JSON.parse(readFileSync(join(fixture.dir, file), 'utf8'));
  const times = { issuedAt: Date.now(), expiresAt: Date.now() + 3_600_000 };
  record.keyring.previous = Array.from({ length }, (_, index) => {
    return { digest: digestOf(`token-${index}`), ...times };
  });
  fixture.write(file, JSON.stringify(record));
}

/** Reads the CPU time of a process's main thread. */
function mainThreadMs(pid: number): number {
  return parseInt(readFileSync(`/proc/${pid}/task/${pid}/schedstat`, 'utf8')) / 1e6;
}
