// Runs on a test node's network: an HTTPS registry of OS images, and a proxy. Both want a login.
// It prints their ports as one line of JSON.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect } from 'node:net';
import process from 'node:process';

const { address, cert, key, login, proxyLogin } = JSON.parse(process.env.SETTINGS);

/** Each repository is named after its stream, and answers for any digest. */
const registry = https.createServer({ cert, key }, ({ url, headers }, response) => {
  if (headers.authorization !== `Basic ${login}`) return response.writeHead(401).end();
  const [, , stream, kind] = url.split('/');
  const Labels = { 'io.openshift.os.streamclass': stream, 'containers.bootc': '1' };
  const config = kind === 'manifests' ? { digest: `sha256:${'c'.repeat(64)}` } : { Labels };
  response.end(JSON.stringify({ config }));
});

/** Leads to the registry whatever name is asked for, so a made-up name works only through it. */
const proxy = http.createServer().on('connect', ({ headers }, client) => {
  client.on('error', () => client.destroy());
  if (headers['proxy-authorization'] !== `Basic ${proxyLogin}`) {
    return client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
  }
  const upstream = connect(registry.address().port, address).on('error', () => client.destroy());
  client.write('HTTP/1.1 200 OK\r\n\r\n');
  client.pipe(upstream).pipe(client);
});

await Promise.all([registry, proxy].map((server) => once(server.listen(0, address), 'listening')));
const ports = { registryPort: registry.address().port, proxyPort: proxy.address().port };
process.stdout.write(`${JSON.stringify(ports)}\n`);
