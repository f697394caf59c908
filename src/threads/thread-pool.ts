import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { unlessAborted } from '../base/wait.ts';
import type { Deferred } from '../ignition/engine.ts';
import { RenderError } from '../render/renderer.ts';
import { type TaskReply, type TaskRequest, TASKS, type Tasks } from './tasks.ts';

/** An idle thread is ended, which gives back the memory of the parsers that it loaded. */
const IDLE_MS = 2000;
/** How long a task may hold up the next, before that one gets a thread of its own. */
const PATIENCE_MS = 1000;
const MAX_THREADS = 3;

interface Options {
  entry?: URL;
  /** A config that exhausts this ends its thread and fails its render, and the server goes on. */
  heapLimitMb?: number;
}

/**
 * The tasks, run on other threads. Quick ones go one at a time, because each is copied as it is
 * sent, and a thousand waiting tasks must not hold a thousand copies of a payload.
 */
export function backgroundTasks(options: Options = {}): Deferred<Tasks> {
  const threads = new Threads(options);
  const entries = (Object.keys(TASKS) as TaskRequest['name'][]).map((name) => [
    name,
    (...args: unknown[]) => {
      const signal = args.at(-1) instanceof AbortSignal ? (args.pop() as AbortSignal) : undefined;
      const result = threads.enqueue({ name, args }, signal);
      return signal ? unlessAborted(result, signal) : result;
    },
  ]);
  return Object.fromEntries(entries) as Deferred<Tasks>;
}

class Threads {
  readonly #entry: URL;
  readonly #heapLimitMb: number;
  /** Each resolves when its task has ended, in whatever way. */
  readonly #running = new Set<Promise<unknown>>();
  #idle: { thread: Worker; timer: NodeJS.Timeout } | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  constructor({ entry = new URL('./thread.js', import.meta.url), heapLimitMb = 1024 }: Options) {
    this.#entry = entry;
    this.#heapLimitMb = heapLimitMb;
  }

  enqueue(order: TaskRequest, signal: AbortSignal | undefined): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#turn = this.#turn.then(async () => {
        while (this.#running.size >= MAX_THREADS) await Promise.race(this.#running);
        const ended: Promise<unknown> = this.#run(order, signal)
          .then(resolve, reject)
          .finally(() => this.#running.delete(ended));
        this.#running.add(ended);
        await unlessAborted(ended, AbortSignal.timeout(PATIENCE_MS)).catch(() => undefined);
      });
    });
  }

  async #run(order: TaskRequest, signal: AbortSignal | undefined): Promise<unknown> {
    signal?.throwIfAborted();
    const thread = this.#take();
    let reply: TaskReply;
    try {
      thread.postMessage(order);
      [reply] = (await once(thread, 'message', { signal })) as [TaskReply];
    } catch (error) {
      await thread.terminate();
      if ((error as NodeJS.ErrnoException).code !== 'ERR_WORKER_OUT_OF_MEMORY') throw error;
      const message = `the configs take more than the limit of ${this.#heapLimitMb} MiB to read`;
      throw new RenderError('InvalidConfig', message, { permanent: true });
    }
    this.#rest(thread);
    if ('error' in reply) throw new Error(reply.error);
    return reply.result;
  }

  #take(): Worker {
    const resourceLimits = { maxOldGenerationSizeMb: this.#heapLimitMb };
    // A thread that is being ended may still fail, when its task no longer listens.
    return this.#wake() ?? new Worker(this.#entry, { resourceLimits }).on('error', () => undefined);
  }

  /** Keeps one idle thread at most. */
  #rest(thread: Worker): void {
    const endIdle = (): void => void this.#wake()?.terminate();
    endIdle();
    this.#idle = { thread, timer: setTimeout(endIdle, IDLE_MS) };
  }

  #wake(): Worker | undefined {
    const idle = this.#idle;
    this.#idle = undefined;
    clearTimeout(idle?.timer);
    return idle?.thread;
  }
}
