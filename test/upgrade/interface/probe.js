// Preloaded into a command, this prints each environment variable that it reads, and each route
// that it registers with the port of its listener.
import { subscribe } from 'node:diagnostics_channel';
import process from 'node:process';

const report = (line) => process.stderr.write(`probe ${line}\n`);

const read = new Set();
process.env = new Proxy(process.env, {
  get(env, name) {
    if (/^(PILOTLIGHT_|MY_)/.test(String(name)) && !read.has(name)) report(`variable ${name}`);
    read.add(name);
    return env[name];
  },
});

subscribe('fastify.initialization', ({ fastify }) => {
  const routes = [];
  fastify.addHook('onRoute', ({ method, url }) => {
    for (const one of [method].flat()) routes.push(`${one} ${url}`);
  });
  fastify.server.on('listening', () => {
    for (const route of routes) report(`route ${fastify.server.address().port} ${route}`);
  });
});
