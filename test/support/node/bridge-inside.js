// The far end of bridge.ts: an HTTP CONNECT proxy on a Unix socket. It is plain JavaScript because
// Node runs it directly.
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { argv } from 'node:process';
import { pipeline } from 'node:stream';

createServer()
  .on('connect', (request, client) => {
    const [host, port] = request.url.split(':');
    const target = connect({ host, port: Number(port), noDelay: true, allowHalfOpen: true });
    const refuse = (error) => client.end(`HTTP/1.1 502 ${error.code}\r\n\r\n`);
    client.on('error', () => target.destroy());
    target.once('error', refuse).once('connect', () => {
      target.off('error', refuse);
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(client, target, () => {});
      pipeline(target, client, () => {});
    });
  })
  .listen(argv[2]);
