import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Deferred } from '../payloads/engine.ts';
import { type Order, type Reply, TASKS, type Tasks } from './tasks.ts';

/** An idle thread is ended, which gives back the memory of the parsers that it loaded. */
const IDLE_MS = 2000;
/** A config that exhausts this ends the thread and fails its render, and the server goes on. */
const HEAP_LIMIT_MB = 1024;

/**
 * The tasks, run on another thread. They go one at a time, because each is copied as it is sent,
 * and a thousand waiting tasks must not hold a thousand copies of a payload.
 */
export function backgroundTasks(): Deferred<Tasks> {
  let thread: Worker | undefined;
  let idle: NodeJS.Timeout | undefined;
  let last: Promise<unknown> = Promise.resolve();

  const stop = (): void => {
    void thread?.terminate();
    thread = undefined;
  };

  async function send(order: Order): Promise<unknown> {
    clearTimeout(idle);
    thread ??= new Worker(new URL('./thread.js', import.meta.url), {
      resourceLimits: { maxOldGenerationSizeMb: HEAP_LIMIT_MB },
    });
    thread.postMessage(order);
    const [reply] = (await once(thread, 'message').catch((error: unknown) => {
      stop();
      throw error;
    })) as [Reply];
    idle = setTimeout(stop, IDLE_MS);
    if ('error' in reply) throw new Error(reply.error);
    return reply.result;
  }

  const enqueue = (order: Order): Promise<unknown> => {
    const result = last.then(() => send(order));
    last = result.catch(() => undefined);
    return result;
  };
  const names = Object.keys(TASKS) as Order['name'][];
  const entries = names.map((name) => [name, (...args: unknown[]) => enqueue({ name, args })]);
  return Object.fromEntries(entries) as Deferred<Tasks>;
}
