// A minimal Fastify server, as a baseline: it sends the files of `www` from memory.
import { readdirSync, readFileSync } from 'node:fs';
import { fastify } from 'fastify';

const [port, certFile, keyFile] = process.argv.slice(2);
const app = fastify({ https: { cert: readFileSync(certFile), key: readFileSync(keyFile) } });
for (const name of readdirSync('www')) {
  const body = readFileSync(`www/${name}`);
  app.get(`/${name}`, (_request, reply) => reply.send(body));
}
await app.listen({ host: '127.0.0.1', port: Number(port), backlog: 4096 });
