import { once } from 'node:events';
import { connect as plain } from 'node:net';
import { connect as secure } from 'node:tls';

/** Opens a raw connection, to send what an HTTP client would not, or to see what it would hide. */
export async function openWire(url: string, ca?: string) {
  const { protocol, hostname: host, port } = new URL(url);
  const isTls = protocol === 'https:';
  const socket = isTls ? secure({ host, port: +port, ca }) : plain({ host, port: +port });
  await once(socket, isTls ? 'secureConnect' : 'connect');
  let received = '';
  socket.on('data', (chunk: Buffer) => (received += chunk.toString('latin1')));
  // A reset counts as a close.
  socket.on('error', () => {});
  return {
    socket,
    statuses: () => [...received.matchAll(/HTTP\/1\.1 (\d{3}) /g)].map(([, code]) => Number(code)),
    /** Gives all that was received. */
    closed: new Promise<string>((resolve) => socket.on('close', () => resolve(received))),
  };
}

export function requestText(path: string, headers: Record<string, string> = {}) {
  const lines = Object.entries({ host: 'localhost', ...headers }).map((pair) => pair.join(': '));
  return [`GET ${path} HTTP/1.1`, ...lines, '', ''].join('\r\n');
}
