// Stands in for `machine-config-server bootstrap`. Like it, this listens on every interface.
import { Buffer } from 'node:buffer';
import { existsSync, readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import { join } from 'node:path';
import { bootstrapFlags, fatal, ignitionFile, log, read } from './program.js';

const flags = bootstrapFlags(
  ['server-basedir', 'bootstrap-kubeconfig', 'cert', 'key', 'payload-version'],
  { 'secure-port': '22623', 'insecure-port': '22624' },
);
const kubeconfig = read(flags['bootstrap-kubeconfig'], 1);

function load(path) {
  const file = join(flags['server-basedir'], path);
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined;
}

/** The spec to answer in, or undefined for one that was never supported. */
function specFor(accept = '') {
  const [, major, minor] = /ignition\+json; ?version=(\d+)\.(\d+)/.exec(accept) ?? ['', '2', '2'];
  if (major === '2' && minor >= 2) return '2.2.0';
  const newest = /^4\.1[4-8]\./.test(flags['payload-version']) ? 4 : 5;
  return major === '3' ? `3.${Math.min(minor, newest)}.0` : undefined;
}

function failure(message) {
  log('E', message);
  return { status: 500 };
}

function answer({ method, url, headers }) {
  if (url === '/healthz') return { status: 200 };
  const [, name] = /^\/config\/(.+)/.exec(url) ?? [];
  if (!name) return { status: 404 };
  if (method !== 'GET' && method !== 'HEAD') return { status: 405 };
  log('I', `Pool "${name}" requested, Accept-Header: "${headers.accept}"`);
  const version = specFor(headers.accept);
  if (!version) return { status: 400 };

  const request = `req: {${name} ${version}}`;
  if (name !== 'master') return failure(`couldn't get config for ${request}, error: refusing`);
  const pool = load(`machine-pools/${name}.yaml`);
  const config = pool && load(`machine-configs/${pool.configuration}.yaml`);
  if (!config) return { status: 404 };
  if (!load('controller-config/machine-config-controller.yaml')) {
    return failure(`couldn't get config for ${request}, error: no controller config`);
  }
  const obstacle = obstacleTo(version, config);
  if (obstacle) return failure(`couldn't convert config for ${request}, error: ${obstacle}`);

  config.storage.files.push(ignitionFile('/etc/kubernetes/kubeconfig', kubeconfig));
  return { status: 200, body: JSON.stringify({ ignition: { version }, ...config }) };
}

function obstacleTo(version, { kernelArguments }) {
  if (version === '3.0.0') return 'no converter to 3.0';
  if (kernelArguments && version < '3.3.0') return 'KernelArguments is not supported on 3.2';
  // No real config is known that fails in every spec, so this word plays one.
  if (kernelArguments?.shouldNotExist?.includes('inexpressible')) return 'no spec can express this';
}

function handle(request, response) {
  const { status, body = '' } = answer(request);
  const type = body && { 'content-type': 'application/json' };
  response.writeHead(status, { 'content-length': Buffer.byteLength(body), ...type }).end(body);
}

const pair = { cert: read(flags.cert, 1), key: read(flags.key, 1) };
for (const [server, port] of [
  [https.createServer(pair, handle), flags['secure-port']],
  [http.createServer(handle), flags['insecure-port']],
]) {
  server.on('error', (error) => fatal(`Machine Config Server exited with error: ${error}`, 1));
  server.listen(Number(port), () => log('I', `Launching server on :${port}`));
}
