// Each proxy is a process, so that it can run on the test node's network.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { Child, type Wrapper } from '../support/child.ts';
import type { WhenDone } from '../support/lifetime.ts';
import { freePort } from '../support/ports.ts';

const PROXY = [process.execPath, fileURLToPath(new URL('tcp-proxy.js', import.meta.url))] as const;

/** Starts a proxy from a loopback port to the server at `url`, both on the wrapper's network. */
export async function startProxy(url: string, wrapper: Wrapper | undefined, whenDone: WhenDone) {
  const target = new URL(url);
  const port = await freePort();
  const launch = () => new Child([...PROXY, target.hostname, target.port, `${port}`], { wrapper });
  let proxy = launch();
  whenDone(() => proxy.kill());
  return {
    port,
    /** SIGKILL cuts every connection, and SIGSTOP silences them. */
    signal: (signal: NodeJS.Signals) => void proxy.kill(signal),
    async restart() {
      await proxy.kill();
      proxy = launch();
    },
  };
}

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
  const proxy = new Child([...PROXY, '127.0.0.1', `${port}`], { wrapper, descriptor });
  whenDone(() => proxy.kill());
  listener.close();
  return outside;
}
