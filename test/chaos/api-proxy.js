// Usage: api-proxy.js PORT HOST HOST_PORT
// This TCP proxy is one replica's only route to the API server.
// It is a process so that it can run on the test node's network. SIGKILL cuts every
// connection, and SIGSTOP silences them.
import { connect, createServer } from 'node:net';
import { argv } from 'node:process';
import { pipeline } from 'node:stream';

const [port, host, hostPort] = argv.slice(2);

createServer({ noDelay: true }, (client) => {
  pipeline(client, connect({ host, port: Number(hostPort), noDelay: true }), client, () => {});
}).listen(Number(port), '127.0.0.1');
