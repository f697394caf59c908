import { GCProfiler, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test, vi } from 'vitest';
import { collectGarbageWhenIdle } from '../../src/server/idle-gc.ts';

test('an idle process has its whole heap collected twice, on any version of Node.js', async () => {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc');
  const done = new AbortController();
  const kinds: string[][] = [];
  vi.stubGlobal('gc', async (options: object) => {
    const profiler = new GCProfiler();
    profiler.start();
    await gc(options);
    kinds.push(profiler.stop().statistics.map(({ gcType }) => gcType));
    if (kinds.length === 2) done.abort();
  });
  onTestFinished(() => void vi.unstubAllGlobals());

  await collectGarbageWhenIdle(done.signal, 200);
  const full = expect.arrayContaining(['MarkSweepCompact']);
  expect(kinds).toEqual([full, full]);
});
