import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { hasErrno } from '../base/system-errors.ts';
import { unlessAborted } from '../base/wait.ts';
import type { Deferred } from '../ignition/engine.ts';
import { RenderError } from '../render/renderer.ts';
import { type TaskReply, type TaskRequest, type Tasks, TASKS } from './tasks.ts';

/** An idle thread is ended, which gives back the memory of the parsers that it loaded. */
const IDLE_MS = 2000;
/** How long a task may hold up the next, before that one gets a thread of its own. */
const SLOW_TASK_MS = 1000;
const MAX_THREADS = 3;

export type BackgroundTasks = Deferred<Tasks>;

interface Options {
  entry?: URL;
  /** The heap of one thread. A config that exhausts it fails its render, and not the server. */
  heapLimitMb?: number;
}

/**
 * Creates a thread pool, and gives a function for each task that runs it there. A process needs
 * only one pool. Quick tasks run one at a time, because arguments are copied as they are sent, and
 * a thousand waiting tasks must not hold a thousand copies of a payload.
 */
export function backgroundTasks(options: Options = {}): BackgroundTasks {
  const pool = new ThreadPool(options);
  const entries = (Object.keys(TASKS) as TaskRequest['name'][]).map((name) => [
    name,
    (...args: unknown[]) => {
      const signal = args.at(-1) instanceof AbortSignal ? (args.pop() as AbortSignal) : undefined;
      const result = pool.enqueue({ name, args }, signal);
      return signal ? unlessAborted(result, signal) : result;
    },
  ]);
  return Object.fromEntries(entries) as BackgroundTasks;
}

class ThreadPool {
  readonly #entry: URL;
  readonly #heapLimitMb: number;
  /** A promise for each running task, which resolves when the task succeeds or fails. */
  readonly #running = new Set<Promise<unknown>>();
  #idle: { thread: Worker; timer: NodeJS.Timeout } | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor({ entry = new URL('./thread.js', import.meta.url), heapLimitMb = 1024 }: Options) {
    this.#entry = entry;
    this.#heapLimitMb = heapLimitMb;
  }

  enqueue(request: TaskRequest, signal: AbortSignal | undefined): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#queue = this.#queue.then(async () => {
        while (this.#running.size >= MAX_THREADS) await Promise.race(this.#running);
        const ended: Promise<unknown> = this.#run(request, signal)
          .then(resolve, reject)
          .finally(() => this.#running.delete(ended));
        this.#running.add(ended);
        await unlessAborted(ended, AbortSignal.timeout(SLOW_TASK_MS)).catch(() => undefined);
      });
    });
  }

  async #run(request: TaskRequest, signal: AbortSignal | undefined): Promise<unknown> {
    signal?.throwIfAborted();
    const thread = this.#acquire();
    let reply: TaskReply;
    try {
      thread.postMessage(request);
      [reply] = (await once(thread, 'message', { signal })) as [TaskReply];
    } catch (error) {
      await thread.terminate();
      if (!hasErrno(error, 'ERR_WORKER_OUT_OF_MEMORY')) throw error;
      const message = `the configs take more than the limit of ${this.#heapLimitMb} MiB to read`;
      throw new RenderError('InvalidConfig', message, { permanent: true });
    }
    this.#release(thread);
    if ('error' in reply) throw new Error(reply.error);
    return reply.result;
  }

  #acquire(): Worker {
    const resourceLimits = { maxOldGenerationSizeMb: this.#heapLimitMb };
    // A thread may still emit an error while it is terminated, when its task has stopped listening.
    return (
      this.#takeIdle() ?? new Worker(this.#entry, { resourceLimits }).on('error', () => undefined)
    );
  }

  /** Keeps one idle thread at most. */
  #release(thread: Worker): void {
    const endIdle = (): void => void this.#takeIdle()?.terminate();
    endIdle();
    this.#idle = { thread, timer: setTimeout(endIdle, IDLE_MS) };
  }

  #takeIdle(): Worker | undefined {
    const idle = this.#idle;
    this.#idle = undefined;
    clearTimeout(idle?.timer);
    return idle?.thread;
  }
}
