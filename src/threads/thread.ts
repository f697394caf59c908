// The entry of the background thread, which does the work that would stall requests.
import { parentPort } from 'node:worker_threads';
import { messageOf } from '../base/errors.ts';
import { type TaskReply, type TaskRequest, TASKS } from './tasks.ts';

async function carryOut({ name, args }: TaskRequest): Promise<TaskReply> {
  try {
    const task = (await TASKS[name]()) as (...args: unknown[]) => unknown;
    return { result: await task(...args) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

parentPort?.on('message', (order: TaskRequest) => {
  void carryOut(order).then((reply) => parentPort?.postMessage(reply));
});
