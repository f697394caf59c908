import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { NodeEvent } from '../nodes/events.ts';
import { plainAddress } from './addresses.ts';
import { acceptedSocket } from './connections.ts';

/** The alerts with which a client turns a certificate down. Go, and so Ignition, sends the first. */
const REJECTION = /ALERT_(BAD_CERTIFICATE|UNKNOWN_CA|CERTIFICATE_\w+|UNSUPPORTED_CERTIFICATE)$/;

/** Reports failed TLS handshakes: a node that distrusts the certificate never sends a request. */
export function watchHandshakes(server: Server, report: (event: NodeEvent) => void): void {
  // A TLS socket has forgotten a peer that has gone.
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
        // Ignition tries again, but no amount of waiting will cure it.
        outcome: 'refused',
        reason: REJECTION.test(code) ? 'tls-certificate-rejected' : 'tls-failed',
        detail: code.slice('ERR_SSL_'.length).toLowerCase().replaceAll('_', ' '),
      });
    },
  );
}
