// wire.js PORT HOST HOST_PORT
// One replica's only way to the API server. It is a process so that it can run on the test node's
// network: killing it cuts every connection, and stopping it silences them.
import { connect, createServer } from 'node:net';
import { argv } from 'node:process';
import { pipeline } from 'node:stream';

const [port, host, hostPort] = argv.slice(2);

createServer({ noDelay: true }, (client) => {
  pipeline(client, connect({ host, port: Number(hostPort), noDelay: true }), client, () => {});
}).listen(Number(port), '127.0.0.1');
