// Usage: tcp-proxy.js HOST PORT [LISTEN_PORT]
// Joins each connection to HOST:PORT. Without LISTEN_PORT, it accepts them on the listening socket
// that it inherits as descriptor 3. It is plain JavaScript because Node runs it directly.
import { connect, createServer } from 'node:net';
import { argv } from 'node:process';
import { pipeline } from 'node:stream';

const [host, port, listenPort] = argv.slice(2);
const options = { noDelay: true, allowHalfOpen: true };

createServer(options, (client) => {
  const target = connect({ host, port: Number(port), ...options });
  pipeline(client, target, () => {});
  pipeline(target, client, () => {});
}).listen(listenPort ? { host: '127.0.0.1', port: Number(listenPort) } : { fd: 3 });
