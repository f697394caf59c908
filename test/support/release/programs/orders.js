// How a test steers the controller: by the annotations of a MachineConfig. See `Orders`.
import { Buffer } from 'node:buffer';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { fatal, log } from './program.js';

const MEBIBYTE = 2 ** 20;

export async function obey(annotations) {
  const orders = JSON.parse(annotations['stand-in.test/orders'] ?? '{}');
  if (orders.holdOnPort) await untilCalled(orders.holdOnPort);
  if (orders.sleepSeconds) await sleep(orders.sleepSeconds * 1000);
  if (orders.useMebibytes) Buffer.alloc(orders.useMebibytes * MEBIBYTE, 1);
  if (orders.failWith) {
    for (let line = 0; line < 200; line++) log('I', 'chatter that must not hide the cause');
    fatal(`error running MCC[BOOTSTRAP]: ${orders.failWith}`);
  }
}

function untilCalled(port) {
  return new Promise((resolve) => {
    const server = createServer((_request, response) => {
      response.setHeader('connection', 'close').end();
      server.close(resolve);
    }).listen(port);
  });
}
