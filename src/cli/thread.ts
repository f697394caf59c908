// The entry of the background thread, which does the work that would stall requests.
import { parentPort } from 'node:worker_threads';
import { messageOf } from '../pools/errors.ts';
import { type Order, type Reply, TASKS } from './tasks.ts';

async function carryOut({ name, args }: Order): Promise<Reply> {
  try {
    const task = (await TASKS[name]()) as (...args: unknown[]) => unknown;
    return { result: await task(...args) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

parentPort?.on('message', (order: Order) => {
  void carryOut(order).then((reply) => parentPort?.postMessage(reply));
});
