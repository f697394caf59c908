import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import { TaskContext } from '../../src/ignition/engine.ts';
import { mergeRenderer } from '../../src/renderers/merge.ts';
import { backgroundTasks } from '../../src/threads/thread-pool.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';

/** Every task counts its start in `starts`. A merge never ends, and the others answer at once. */
const ENDLESS_MERGES = `
  import { parentPort } from 'node:worker_threads';
  parentPort.on('message', ({ name, args: [[{ bytes: starts }]] }) => {
    Atomics.add(starts, 0, 1);
    while (name === 'composePayload');
    parentPort.postMessage({ result: 'done' });
  });`;

function withEndlessMerges(memoryBytes?: number, namespaceOf?: (pool?: string) => string) {
  const dir = writeFiles(scratchDir(), { 'thread.mjs': ENDLESS_MERGES });
  const tasks = backgroundTasks({
    entry: pathToFileURL(join(dir, 'thread.mjs')),
    memoryBytes,
    namespaceOf,
  });
  const starts = new Uint8Array(new SharedArrayBuffer(1));
  const files = [{ name: 'a.ign', bytes: starts }];

  function merge(pool?: string) {
    const stopper = new AbortController();
    onTestFinished(() => stopper.abort());
    const render = mergeRenderer(tasks)
      .plan({ kind: 'merge', files })
      .render(stopper.signal, { pool });
    const ended = render
      .next()
      .then(() => render.next())
      .catch((error) => error);
    return { ended, abort: () => stopper.abort('gone') };
  }
  return { tasks, merge, starts, quick: () => tasks.checkPayload(files as never) };
}

describe('an endless merge', () => {
  it('does not keep other tasks from running', async () => {
    const { merge, starts, quick } = withEndlessMerges();
    merge();
    await expect.poll(() => starts[0]).toBe(1);
    expect(await quick()).toBe('done');
  });

  it('keeps a large task waiting for its heap, and lets a small one pass', async () => {
    const { tasks, merge, starts, quick } = withEndlessMerges(2 ** 30);
    const running = merge();
    await expect.poll(() => starts[0]).toBe(1);
    const large = tasks.checkPayload([{ bytes: starts }, Buffer.alloc(19 * 2 ** 20)] as never);
    expect(await quick()).toBe('done');
    expect(starts[0]).toBe(2);
    running.abort();
    expect(await large).toBe('done');
  });

  it('gives up its thread when it is aborted, or never takes one', async () => {
    const { merge, starts, quick } = withEndlessMerges();
    const [running, , , waiting] = [merge(), merge(), merge(), merge()];
    await expect.poll(() => starts[0]).toBe(3);
    waiting.abort();
    expect(await waiting.ended).toBe('gone');
    running.abort();
    expect(await running.ended).toBe('gone');
    expect(await quick()).toBe('done');
    expect(starts[0]).toBe(4);
  });
});

describe('with namespaces', () => {
  const namespaceOf = (pool = '') => pool.charAt(0);

  it('gives them turns, although one asked first for all its tasks', async () => {
    const { tasks, starts } = withEndlessMerges(2 ** 29, namespaceOf);
    const ended: string[] = [];
    const run = (pool: string) =>
      tasks
        .checkPayload([{ bytes: starts }] as never, new TaskContext(pool))
        .then(() => ended.push(pool));
    await Promise.all(['a1', 'a2', 'a3', 'a4', 'b1', 'b2', 'c1'].map(run));
    expect(ended).toEqual(['a1', 'b1', 'c1', 'a2', 'b2', 'a3', 'a4']);
  });

  it("keeps the last thread from one namespace's endless merges", async () => {
    const { tasks, merge, starts } = withEndlessMerges(2 ** 30, namespaceOf);
    for (const pool of ['a1', 'a2', 'a3']) merge(pool);
    await expect.poll(() => starts[0]).toBe(1);
    for (const pool of ['b1', 'b2']) {
      await tasks.checkPayload([{ bytes: starts }] as never, new TaskContext(pool));
    }
    expect(starts[0]).toBe(3);
  });
});

describe('the real thread', () => {
  const entry = new URL('thread.js', pathToFileURL(process.env.TESTED_COMMAND ?? ''));
  const file = (name: string, text: string) => [{ name, bytes: Buffer.from(text) }];

  it('fails for good the configs that exhaust its heap, and takes the next task', async () => {
    const tasks = backgroundTasks({ entry, memoryBytes: 128 * 2 ** 20 });
    const huge = tasks.composePayload(file('a.ign', `[${Array(1_900_000).fill('{}')}]`));
    await expect(huge).rejects.toMatchObject({
      code: 'InvalidConfig',
      message:
        'the configs take more than the limit of 64 MiB to read, because the server has only 128.0 MiB of memory',
      permanent: true,
    });
    const small = await tasks.composePayload(file('a.ign', '{"ignition":{"version":"3.2.0"}}'));
    expect(small.spec).toBe('3.2.0');
  });

  it.each([
    ['alone', '%'],
    ['after a value', 'a: b%c: d'],
    ['inside quotes', 'a: "b% c"'],
  ])('reads 31 MiB of blank lines %s within a small heap', async (_, text) => {
    const tasks = backgroundTasks({ entry, memoryBytes: 320 * 2 ** 20 });
    const blank = file('a.yaml', text.replace('%', '\n'.repeat(31 * 2 ** 20)));
    expect((await tasks.composePayload(blank)).findings).toMatchObject([{ code: 'too-large' }]);
  });

  it('is not given configs whose copies alone would fill the memory', async () => {
    const tasks = backgroundTasks({ entry, memoryBytes: 256 * 2 ** 20 });
    await expect(tasks.checkPayload(Buffer.alloc(28 * 2 ** 20))).rejects.toMatchObject({
      message:
        'the configs are 28.0 MiB, over the limit of 25.6 MiB for a server with 256.0 MiB of memory',
      permanent: true,
    });
  });

  it('counts the files that a config embeds towards that limit', async () => {
    const tasks = backgroundTasks({ entry, memoryBytes: 64 * 2 ** 20 });
    const large = { kind: 'file', bytes: Buffer.alloc(7 * 2 ** 20), mode: 0 } as const;
    const local = { files: new Map([['large', large]]), trees: new Map() };
    await expect(tasks.composePayload([{ ...file('a.bu', '')[0], local }])).rejects.toThrow(
      'the configs are 7.0 MiB, over the limit of 6.4 MiB',
    );
  });

  it('names the first of very many YAML mistakes', async () => {
    const tasks = backgroundTasks({ entry, memoryBytes: 192 * 2 ** 20 });
    const { findings } = await tasks.composePayload(file('a.yaml', `[${','.repeat(150_000)}]`));
    expect(findings).toMatchObject([{ code: 'invalid-yaml', line: 1 }]);
  });
});
