import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { NodeEvent } from '../nodes/events.ts';
import { plainAddress } from './addresses.ts';
import { acceptedSocket } from './connections.ts';

/** The alerts with which a client rejects a certificate. Go, and so Ignition, sends the first. */
const REJECTION = /ALERT_(BAD_CERTIFICATE|UNKNOWN_CA|CERTIFICATE_\w+|UNSUPPORTED_CERTIFICATE)$/;

/** Reports failed TLS handshakes: a node that distrusts the certificate never sends a request. */
export function watchHandshakes(server: Server, report: (event: NodeEvent) => void): void {
  // Addresses are saved early, since a closed socket has no `remoteAddress`.
  const addresses = new WeakMap<Socket, string | undefined>();
  server.on('connection', (socket: Socket) => addresses.set(socket, socket.remoteAddress));

  server.prependListener(
    'tlsClientError',
    ({ code = '' }: NodeJS.ErrnoException, socket: Socket) => {
      // A port check connects and hangs up, which is no failure of TLS.
      if (!code.startsWith('ERR_SSL_')) return;
      report({
        address: plainAddress(addresses.get(acceptedSocket(socket)) ?? socket.remoteAddress),
        userAgent: '',
        // Ignition tries again, but waiting will not fix this.
        outcome: 'refused',
        reason: REJECTION.test(code) ? 'tls-certificate-rejected' : 'tls-failed',
        detail: code.slice('ERR_SSL_'.length).toLowerCase().replaceAll('_', ' '),
      });
    },
  );
}
