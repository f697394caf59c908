import type { RequestListener, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { connect } from '../../src/kube/client.ts';
import { captureLog } from '../support/log.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { startUpstream } from '../support/upstream.ts';

export function kubeconfigText(
  server: string,
  user: object = { token: 'the-token' },
  cluster = {},
) {
  return JSON.stringify({
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster: { server, 'insecure-skip-tls-verify': true, ...cluster } }],
    users: [{ name: 'test', user }],
  });
}

/** A client of a scripted server, for answers and orders that a real one cannot be made to give. */
export async function scripted(handler: RequestListener, user?: object, cluster?: object) {
  const { url, requests } = await startUpstream(handler);
  return { url, requests, ...(await clientOf(kubeconfigText(url, user, cluster))) };
}

/** `files` are written beside the kubeconfig. */
export async function clientOf(config: string, { env = {}, files = {}, watchSeconds = 20 } = {}) {
  const dir = writeFiles(scratchDir(), { config, ...files });
  const { log, lines } = captureLog();
  const client = await connect({
    kubeconfig: join(dir, 'config'),
    env,
    namespace: 'ns',
    watchSeconds,
    log,
  });
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    client.close();
  });
  const logged = (msg: string) => lines.filter((line) => line.msg === msg);
  const secrets = client.resource('secrets');
  return { client, secrets, dir, log, logged, stop, signal: stop.signal };
}

export function reply(response: ServerResponse, status: number, body: object, headers = {}) {
  response.writeHead(status, headers).end(JSON.stringify(body));
}
