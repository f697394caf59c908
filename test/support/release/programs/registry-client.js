// How the controller reads an image's labels. Like Go, it obeys HTTPS_PROXY, NO_PROXY and
// SSL_CERT_FILE, and its errors have the words of the containers/image library.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import * as http from 'node:http';
import * as https from 'node:https';
import process from 'node:process';
import { json } from 'node:stream/consumers';
import * as tls from 'node:tls';
import { URL } from 'node:url';

const { HTTPS_PROXY, NO_PROXY = '', SSL_CERT_FILE } = process.env;

/** `auths` is from the pull secret, and `trustBundle` is the hosted cluster's additional one. */
export async function labelsOf(image, { auths, trustBundle }) {
  const [, host, repository, digest] = /^([^/]+)\/(.+)@(.+)$/.exec(image);
  const system = SSL_CERT_FILE && existsSync(SSL_CERT_FILE) && readFileSync(SSL_CERT_FILE, 'utf8');
  const ca = [system, trustBundle].filter(Boolean);

  async function get(path) {
    const url = new URL(`https://${host}/v2/${repository}/${path}`);
    const headers = { authorization: `Basic ${auths[host]?.auth}` };
    let response;
    try {
      const options = { host: url.hostname, port: url.port, ca, socket: await tunnelTo(url) };
      const request = https.get(url, { headers, createConnection: () => tls.connect(options) });
      [response] = await once(request, 'response');
    } catch (error) {
      const ping = `pinging container registry ${host}: Get "https://${host}/v2/"`;
      throw new Error(`${ping}: ${inGoWords(error)}`, { cause: error });
    }
    if (response.statusCode === 200) return json(response);
    response.destroy();
    const refusal = response.statusCode === 401 ? 'authentication required' : 'manifest unknown';
    throw new Error(`reading manifest ${digest} in ${host}/${repository}: ${refusal}`);
  }

  const manifest = await get(`manifests/${digest}`);
  return (await get(`blobs/${manifest.config.digest}`)).config.Labels;
}

async function tunnelTo({ host, hostname }) {
  if (!HTTPS_PROXY || NO_PROXY.split(',').includes(hostname)) return undefined;
  const proxy = new URL(HTTPS_PROXY);
  const login = globalThis.btoa(decodeURIComponent(`${proxy.username}:${proxy.password}`));
  const headers = { 'proxy-authorization': `Basic ${login}` };
  const request = http.request(proxy.origin, { method: 'CONNECT', path: host, headers }).end();
  const [response, socket] = await once(request, 'connect').catch((error) => {
    throw new Error(`proxyconnect tcp: ${inGoWords(error)}`);
  });
  if (response.statusCode === 200) return socket;
  socket.destroy();
  throw new Error(response.statusMessage);
}

function inGoWords({ code = '', address, port, hostname, message }) {
  if (code === 'ECONNREFUSED') return `dial tcp ${address}:${port}: connect: connection refused`;
  if (/ENOTFOUND|EAI_AGAIN/.test(code)) return `dial tcp: lookup ${hostname}: no such host`;
  if (!/CERT|VERIFY/.test(code)) return message;
  return 'tls: failed to verify certificate: x509: certificate signed by unknown authority';
}
