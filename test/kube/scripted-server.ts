import type { RequestListener, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { connect } from '../../src/kube/client.ts';
import { captureLog } from '../support/log.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { startUpstream } from '../support/upstream.ts';

export function kubeconfigText(server: string, user: object = { token: 'the-token' }) {
  return JSON.stringify({
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster: { server, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'test', user }],
  });
}

/** A client of a scripted server, for answers and orders that a real one cannot be made to give. */
export async function scripted(handler: RequestListener, user?: object) {
  const { url, requests } = await startUpstream(handler);
  const dir = writeFiles(scratchDir(), { config: kubeconfigText(url, user) });
  const { log, lines } = captureLog();
  const client = await connect({ kubeconfig: join(dir, 'config'), env: {}, namespace: 'ns', log });
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    client.close();
  });
  const logged = (msg: string) => lines.filter((line) => line.msg === msg);
  const secrets = client.resource('secrets');
  return { client, secrets, requests, log, logged, stop, signal: stop.signal };
}

export function reply(response: ServerResponse, status: number, body: object, headers = {}) {
  response.writeHead(status, headers).end(JSON.stringify(body));
}
