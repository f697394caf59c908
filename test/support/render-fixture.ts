import { setMaxListeners } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { unlessAborted } from '../../src/base/wait.ts';
import type { Pool } from '../../src/pools/pool.ts';
import type { UrlSource } from '../../src/pools/source.ts';
import { RenderPlanner } from '../../src/render/planner.ts';
import { poolState } from '../../src/render/pool-state.ts';
import { type Renderer, renderKey } from '../../src/render/renderer.ts';
import { mergeRenderer } from '../../src/renderers/merge.ts';
import { Leader, type LeaderOptions } from '../../src/server/leader.ts';
import { DirectoryStore } from '../../src/stores/directory/store.ts';
import { TokenService } from '../../src/tokens/service.ts';
import { saying, wordIn } from './configs.ts';
import { engine } from './engine.ts';
import { captureLog } from './log.ts';
import { scratchDir, writeFiles } from './scratch.ts';

/** A render that ends when the test says so. */
export interface ScriptedRender {
  input: string;
  signal: AbortSignal;
  finish(text?: string): void;
  fail(error: Error): void;
}

/** The pool.yaml of a pool that the scripted renderer takes. The input `no-abort` ignores its signal. */
export const scripted = (input: string, more = '') => `url: http://127.0.0.1/${input}\n${more}`;

function scriptedRenderer(renders: ScriptedRender[]): Renderer<UrlSource> {
  return {
    plan: ({ url, refreshMs }) => ({
      key: renderKey('scripted', url),
      cost: 'remote',
      refreshMs,
      async *render(signal) {
        const input = new URL(url).pathname.slice(1);
        yield { name: 'wait', detail: 'for the test' };
        const text = new Promise<string>((resolve, fail) => {
          renders.push({ input, signal, fail, finish: (text = saying(input)) => resolve(text) });
        });
        const output = input === 'no-abort' ? text : unlessAborted(text, signal);
        return { bytes: Buffer.from(await output), warnings: [] };
      },
    }),
  };
}

/** A real directory store, and a leader to start on it. */
export async function newRenderFixture(files: Record<string, string> = {}) {
  const dir = scratchDir();
  const [pools, state] = [join(dir, 'pools'), join(dir, 'state')];
  mkdirSync(pools);
  writeFiles(pools, files);
  const { log, lines } = captureLog();
  const stop = new AbortController();
  const { signal } = stop;
  setMaxListeners(0, signal);
  const store = new DirectoryStore({ poolsDir: pools, stateDir: state, log });
  await store.open(signal);
  const renders: ScriptedRender[] = [];
  const attempts: string[] = [];
  const renderers = { merge: mergeRenderer(engine), url: scriptedRenderer(renders) };
  const planner = new RenderPlanner(store.index, renderers, signal);
  const rotations = { count: 0 };
  const tokens = new TokenService(store, () => rotations.count++);
  const running: Promise<void>[] = [];
  onTestFinished(async () => {
    stop.abort();
    for (const render of renders) render.finish();
    await Promise.all(running);
    await store.close();
  });

  const pool = (name: string) => store.index.pool(name) as Pool;
  const stateOf = (name: string) =>
    pool(name) && poolState(pool(name), planner.planFor(pool(name)));
  return {
    ...{ store, log, lines, signal, pools, state, renders, attempts, pool, stateOf },
    ...{ tokens, rotations },
    write: (more: Record<string, string>) => writeFiles(pools, more),
    until: (name: string, wanted = 'ready') => expect.poll(() => stateOf(name)).toBe(wanted),
    word: async (name: string) =>
      wordIn(await store.payloads.read(pool(name).render?.digest ?? '')),

    /** Waits for the nth render to begin, counting from 0. */
    async render(index: number) {
      await expect.poll(() => renders.length).toBeGreaterThan(index);
      return renders[index];
    },

    lead(options: Partial<LeaderOptions> = {}) {
      const term = new AbortController();
      const leader = new Leader({
        ...{ store, planner, engine, log, timeoutMs: 100_000, concurrency: 4 },
        onAttempt: ({ outcome }) => attempts.push(outcome.kind),
        tokens,
        ...options,
      });
      const done = leader.run(AbortSignal.any([signal, term.signal]));
      running.push(done);
      return { leader, stop: () => (term.abort(), done) };
    },
  };
}
