import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

// These ports are below the range that the kernel uses for `listen(0)` and outgoing connections.
const FIRST_PORT = 20_000;
const LAST_PORT = 29_999;
const ATTEMPTS = 100;

/**
 * A loopback TCP port that no other test is given while this process lives, so a server may start
 * on it late, or stop and start again. A server that does neither can simply listen on port 0.
 */
export async function freePort(): Promise<number> {
  let cause: unknown;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(FIRST_PORT, LAST_PORT + 1);
    // Binding the same UDP port reserves it: other processes see that, and it ends with this one.
    const claim = createSocket('udp4').unref();
    try {
      await once(claim.bind({ port, address: '127.0.0.1', exclusive: true }), 'listening');
      const probe = createServer().listen(port, '127.0.0.1');
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return port;
    } catch (error) {
      claim.close();
      cause = error;
    }
  }
  throw new Error(`no free port between ${FIRST_PORT} and ${LAST_PORT}`, { cause });
}
