// Takes connections on the listening socket that it inherits as descriptor 3, and joins each to a
// loopback port on its own network. It is plain JavaScript because Node runs it directly.
import { connect, createServer } from 'node:net';
import { argv } from 'node:process';
import { pipeline } from 'node:stream';

const options = { noDelay: true, allowHalfOpen: true };
createServer(options, (client) => {
  const target = connect({ host: '127.0.0.1', port: Number(argv[2]), ...options });
  pipeline(client, target, () => {});
  pipeline(target, client, () => {});
}).listen({ fd: 3 });
