import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { mayTakeSlot, RoundRobin } from '../base/round-robin.ts';
import { formatSize } from '../base/size.ts';
import { hasErrno } from '../base/system-errors.ts';
import { unlessAborted } from '../base/wait.ts';
import { type Deferred, TaskContext } from '../ignition/engine.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import { RenderError } from '../render/renderer.ts';
import { heapLimitsWithin } from './heap-limits.ts';
import { type TaskReply, type TaskRequest, TASKS, type Tasks } from './tasks.ts';

/** An idle thread is ended, which gives back the memory of the parsers that it loaded. */
const IDLE_MS = 2000;
/** How long a task may hold up the next, before that one gets a thread of its own. */
const SLOW_TASK_MS = 1000;
/** Reading a config takes up to about this many times its size. */
const HEAP_PER_INPUT_BYTE = 50;
/** Even the simplest config is copied about this often, mostly where no heap limit applies. */
const COPIES_OF_INPUT = 10;

export type BackgroundTasks = Deferred<Tasks>;

interface Options {
  entry?: URL;
  /** The memory of the whole process. A config that needs too much fails, and not the server. */
  memoryBytes?: number;
  /** With this, namespaces take turns, and none gets the last of several threads. */
  namespaceOf?: NamespaceOf | undefined;
}

/** The right to run one thread with a heap of this size. */
interface Slot {
  heapMb: number;
  /** The namespace of the task that runs. It is empty if there are no namespaces. */
  usedBy: string | undefined;
}

interface Waiting {
  minHeapMb: number;
  start(slot: Slot): void;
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
      const context = args.at(-1) instanceof TaskContext ? (args.pop() as TaskContext) : undefined;
      const result = pool.run({ name, args }, context);
      return context?.signal ? unlessAborted(result, context.signal) : result;
    },
  ]);
  return Object.fromEntries(entries) as BackgroundTasks;
}

class ThreadPool {
  readonly #entry: URL;
  readonly #memoryBytes: number;
  readonly #slots: Slot[];
  readonly #largestHeapMb: number;
  readonly #namespaceOf: NamespaceOf | undefined;
  readonly #waiting = new RoundRobin<Waiting>();
  /** The slot of the task that started last, until that task has ended or proved slow. */
  #newest: { slot: Slot; timer: NodeJS.Timeout } | undefined;
  #idle: { slot: Slot; thread: Worker; timer: NodeJS.Timeout } | undefined;

  constructor({
    entry = new URL('./thread.js', import.meta.url),
    memoryBytes = Infinity,
    namespaceOf,
  }: Options) {
    this.#namespaceOf = namespaceOf;
    this.#entry = entry;
    this.#memoryBytes = memoryBytes;
    const limits = heapLimitsWithin(memoryBytes);
    this.#slots = limits.map((heapMb) => ({ heapMb, usedBy: undefined }));
    this.#largestHeapMb = Math.max(...limits);
  }

  /** A task that exhausts a spare thread's heap runs again with the largest. */
  async run(request: TaskRequest, context: TaskContext | undefined): Promise<unknown> {
    const namespace = this.#namespaceOf?.(context?.pool) ?? '';
    const bytes = inputBytes(request.args);
    if (bytes * COPIES_OF_INPUT > this.#memoryBytes) throw this.#tooLarge(bytes);
    const expectedMb = (bytes * HEAP_PER_INPUT_BYTE) / 2 ** 20;
    let minHeapMb = Math.min(expectedMb, this.#largestHeapMb);
    for (;;) {
      const slot = await new Promise<Slot>((start) => {
        this.#waiting.add(namespace, { minHeapMb, start });
        this.#startNext();
      });
      try {
        return await this.#runIn(slot, request, context?.signal);
      } catch (error) {
        if (!hasErrno(error, 'ERR_WORKER_OUT_OF_MEMORY')) throw error;
        if (slot.heapMb === this.#largestHeapMb) throw this.#outOfMemory();
        minHeapMb = this.#largestHeapMb;
      } finally {
        slot.usedBy = undefined;
        this.#waiting.endTurn(namespace);
        this.#stopWaitingFor(slot);
      }
    }
  }

  #startNext(): void {
    const slot = this.#slots.find(({ usedBy }) => usedBy === undefined);
    if (!slot || this.#newest) return;
    const users = this.#slots.map(({ usedBy }) => usedBy);
    const next = this.#waiting.take(
      (namespace) => !this.#namespaceOf || mayTakeSlot(namespace, users, users.length),
      ({ minHeapMb }) => minHeapMb <= slot.heapMb,
    );
    if (!next) return;
    slot.usedBy = next.group;
    this.#newest = { slot, timer: setTimeout(() => this.#stopWaitingFor(slot), SLOW_TASK_MS) };
    next.item.start(slot);
  }

  #stopWaitingFor(slot: Slot): void {
    if (this.#newest?.slot === slot) {
      clearTimeout(this.#newest.timer);
      this.#newest = undefined;
    }
    this.#startNext();
  }

  async #runIn(
    slot: Slot,
    request: TaskRequest,
    signal: AbortSignal | undefined,
  ): Promise<unknown> {
    signal?.throwIfAborted();
    const thread = this.#acquire(slot);
    let reply: TaskReply;
    try {
      thread.postMessage(request);
      [reply] = (await once(thread, 'message', { signal })) as [TaskReply];
    } catch (error) {
      await thread.terminate();
      throw error;
    }
    this.#release(slot, thread);
    if ('error' in reply) throw new Error(reply.error);
    return reply.result;
  }

  #tooLarge(bytes: number): RenderError {
    const [size, limit, memory] = [
      bytes,
      this.#memoryBytes / COPIES_OF_INPUT,
      this.#memoryBytes,
    ].map(formatSize);
    const message = `the configs are ${size}, over the limit of ${limit} for a server with ${memory} of memory`;
    return new RenderError('InvalidConfig', message, { permanent: true });
  }

  #outOfMemory(): RenderError {
    const limit = `the configs take more than the limit of ${this.#largestHeapMb} MiB to read`;
    const moreWouldHelp = Math.max(...heapLimitsWithin(Infinity)) > this.#largestHeapMb;
    const cause = `, because the server has only ${formatSize(this.#memoryBytes)} of memory`;
    return new RenderError('InvalidConfig', limit + (moreWouldHelp ? cause : ''), {
      permanent: true,
    });
  }

  #acquire(slot: Slot): Worker {
    const idle = this.#idle?.slot === slot ? this.#takeIdle() : undefined;
    const resourceLimits = { maxOldGenerationSizeMb: slot.heapMb };
    // A thread may still emit an error while it is terminated, when its task has stopped listening.
    return idle ?? new Worker(this.#entry, { resourceLimits }).on('error', () => undefined);
  }

  /** Keeps one idle thread at most. */
  #release(slot: Slot, thread: Worker): void {
    const endIdle = (): void => void this.#takeIdle()?.terminate();
    endIdle();
    this.#idle = { slot, thread, timer: setTimeout(endIdle, IDLE_MS) };
  }

  #takeIdle(): Worker | undefined {
    const idle = this.#idle;
    this.#idle = undefined;
    clearTimeout(idle?.timer);
    return idle?.thread;
  }
}

/** Adds up the sizes of the byte arrays in a task's arguments. */
function inputBytes(value: unknown): number {
  if (value instanceof Uint8Array) return value.length;
  if (typeof value !== 'object' || value === null) return 0;
  const items: unknown[] = value instanceof Map ? [...value.values()] : Object.values(value);
  return items.reduce<number>((sum, item) => sum + inputBytes(item), 0);
}
