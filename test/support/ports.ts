import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

// Below the range that the kernel hands to `listen(0)` and to outgoing connections.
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
    // The UDP port of the same number is the claim: other processes see it, and it ends with ours.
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
