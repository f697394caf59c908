// This is the entry point of a worker thread, which does the work that would stall requests.
import { parentPort } from 'node:worker_threads';
import { messageOf } from '../base/errors.ts';
import { type TaskReply, type TaskRequest, TASKS } from './tasks.ts';

async function runTask({ name, args }: TaskRequest): Promise<TaskReply> {
  try {
    const task = (await TASKS[name]()) as (...args: unknown[]) => unknown;
    return { result: await task(...args) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

parentPort?.on('message', (request: TaskRequest) => {
  void runTask(request).then((reply) => parentPort?.postMessage(reply));
});
