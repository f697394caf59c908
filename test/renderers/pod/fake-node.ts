import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import type { RequestListener } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';
import type { Pod } from '../../../src/renderers/pod/spec/pod-spec.ts';
import { createAuthority, issueServingCertificate } from '../../../src/tls/issue.ts';
import type { ApiServer } from '../../support/api-server.ts';
import { dataOf } from '../../support/token-secret.ts';
import { waitUntil } from '../../support/wait-until.ts';
import { imageReferences } from './namespace.ts';

export const PAYLOAD = '{"ignition":{"version":"3.2.0"}}';

async function listen(tls: object, listener: RequestListener, host: string, port: number) {
  const server = createServer(tls, listener).listen(port, host);
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  return (server.address() as AddressInfo).port;
}

/** A node that runs nothing. The test says what becomes of each pod, and this tells the API. */
export async function startFakeNode(api: ApiServer, namespace: string) {
  const pods = api.admin.resource<Pod>('pods', namespace);
  const secrets = api.admin.resource('secrets', namespace);
  const logs = new Map<string, string>();

  const pair = await issueServingCertificate(await createAuthority(), ['127.0.0.1']);
  let refusedLogs = 0;
  const readLog: RequestListener = ({ url = '' }, response) => {
    const log = logs.get(url.split('/')[3] ?? '');
    if (log !== undefined) return response.end(log);
    refusedLogs++;
    return response.writeHead(400).end('container is waiting to start: PodInitializing');
  };
  const status = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: await listen(pair, readLog, '127.0.0.1', 0) } },
  };
  await api.admin.resource('nodes').create({ metadata: { name: namespace }, status });

  const inputSecrets = () => secrets.list({ labelSelector: 'app.kubernetes.io/component=render' });
  const report = (pod: Pod, status: object) =>
    pods.patch(`${pod.metadata.name}/status`, { status });
  const seen = new Set<string>();

  /** Waits for a pod that has not been seen before. */
  async function next(): Promise<Pod> {
    let pod: Pod | undefined;
    await waitUntil('a new pod', async () => {
      pod = (await pods.list()).find(({ metadata }) => !seen.has(metadata.uid));
      return pod !== undefined;
    });
    seen.add((pod as Pod).metadata.uid);
    return pod as Pod;
  }

  async function bind(pod: Pod): Promise<Pod> {
    const { name } = pod.metadata;
    const binding = { metadata: { name }, target: { name: namespace } };
    await api.admin.request(
      'POST',
      `/api/v1/namespaces/${namespace}/pods/${name}/binding`,
      binding,
    );
    return pod;
  }

  /** The steps before `step` have succeeded, and `step` is in `state`. */
  async function reach(pod: Pod, step: string, state: object, log = '', rest: object = {}) {
    logs.set(pod.metadata.name, log);
    const steps = [...(pod.spec?.initContainers ?? []), ...(pod.spec?.containers ?? [])];
    const at = steps.findIndex(({ name }) => name === step);
    const statuses = steps.map(({ name, image }, index) => ({
      name,
      image,
      state: [{ terminated: { exitCode: 0 } }, state, { waiting: {} }][Math.sign(index - at) + 1],
    }));
    const [initContainerStatuses, containerStatuses] = [statuses.slice(0, -1), statuses.slice(-1)];
    await report(pod, { initContainerStatuses, containerStatuses, ...rest });
  }

  /** The text of the files that a pod would find, once they are all there. */
  async function filesOf(pod: Pod): Promise<Record<string, string>> {
    const sources = pod.spec?.volumes?.flatMap((volume) => volume.projected?.sources ?? []) ?? [];
    const files: Record<string, string> = {};
    for (const { secret: { name = '', items = [] } = {} } of sources) {
      await waitUntil(name, async () =>
        (await inputSecrets()).some((it) => it.metadata.name === name),
      );
      const data = dataOf(await secrets.get(name));
      for (const { key, path } of items) {
        const [file = ''] = path.split('/');
        files[file] = (files[file] ?? '') + data[key];
      }
    }
    return files;
  }

  return {
    pods,
    inputSecrets,
    next,
    bind,
    reach,
    report,
    filesOf,
    /** How often a log was asked for that has not been set. */
    refusedLogs: () => refusedLogs,
    setLog: (pod: Pod, log: string) => logs.set(pod.metadata.name, log),

    /** Takes the next pod as a lookup, unless one is given, and lets it succeed. */
    async lookUp(references = imageReferences(), given?: Pod): Promise<Pod> {
      const pod = await bind(given ?? (await next()));
      await reach(pod, 'lookup', { terminated: { exitCode: 0 } }, references, {
        phase: 'Succeeded',
      });
      return pod;
    },

    /** Answers as the pod's server, on a loopback address of its own. Only the address is reported. */
    async serve(pod: Pod, listener: RequestListener = (_, response) => response.end(PAYLOAD)) {
      const { 'tls.crt': cert, 'tls.key': key } = await filesOf(pod);
      const podIP = `127.${randomInt(1, 255)}.${randomInt(255)}.${randomInt(1, 255)}`;
      await listen({ cert, key }, listener, podIP, 8443);
      await report(pod, { podIP });
    },
  };
}
