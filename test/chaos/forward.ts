import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { Child, type Wrapper } from '../support/child.ts';
import type { WhenDone } from '../support/lifetime.ts';

const FORWARDER = fileURLToPath(new URL('forwarder.js', import.meta.url));

/**
 * Gives a port on this machine's loopback that leads to `port` on the wrapper's network. Another
 * process forwards it, because Node accepts one connection for each turn of its event loop, and
 * this process is too busy to keep up with its own clients.
 */
export async function forwardPort(port: number, wrapper: Wrapper, whenDone: WhenDone) {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const outside = (listener.address() as AddressInfo).port;
  // Node has no public way to give a listening socket to a program that it did not fork.
  const descriptor = (listener as unknown as { _handle: { fd: number } })._handle.fd;
  const forwarder = new Child([process.execPath, FORWARDER, `${port}`], { wrapper, descriptor });
  whenDone(() => forwarder.kill());
  listener.close();
  return outside;
}
