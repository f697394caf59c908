import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import { formatDuration } from '../base/duration.ts';
import type { Spec } from '../ignition/spec.ts';
import { DOCTOR_USER_AGENT } from '../nodes/events.ts';
import type { PointerConfig } from './pointer.ts';
import { proxyAuthorization } from './proxy.ts';
import { codeOf, StepFailure } from './steps.ts';

/** These headers make HyperShift's server mark the pool as reached, even on a HEAD. */
const OMITTED_HEADERS = ['nodepool', 'targetconfigversionhash'];

export interface RequestOptions {
  pointer: PointerConfig;
  /** The newest spec that the node reads. */
  spec: Spec;
  timeoutMs: number;
}

/** Sends the node's request with the doctor's User-Agent. The timeout covers the body too. */
export async function send(
  method: 'HEAD' | 'GET',
  socket: Socket,
  { pointer, spec, timeoutMs }: RequestOptions,
): Promise<IncomingMessage> {
  const { url, proxy } = pointer;
  const forwarder = url.protocol === 'http:' ? proxy : undefined;
  const own = Object.entries(pointer.headers)
    .filter(([name]) => !OMITTED_HEADERS.includes(name))
    .map(([name, value]) => [name, Buffer.from(value).toString('latin1')] as const);
  try {
    const sent = request({
      method,
      path: `${forwarder ? url.origin : ''}${url.pathname}${url.search}`,
      headers: {
        accept: `application/vnd.coreos.ignition+json;version=${spec}, */*;q=0.1`,
        'accept-encoding': 'identity',
        ...Object.fromEntries(own),
        ...(forwarder && proxyAuthorization(forwarder)),
        host: url.host,
        'user-agent': DOCTOR_USER_AGENT,
      },
      createConnection: () => socket,
    }).on('error', () => undefined);
    const signal = AbortSignal.timeout(timeoutMs);
    const responded = once(sent.end(), 'response', { signal });
    const [response] = (await responded) as [IncomingMessage];
    if (method === 'HEAD') socket.destroy();
    else signal.addEventListener('abort', () => response.destroy(signal.reason as Error));
    return response;
  } catch (error) {
    socket.destroy();
    const step = method === 'HEAD' ? 'token' : 'payload';
    throw new StepFailure(step, ...explain(codeOf(error), url, timeoutMs));
  }
}

function explain(code: string, url: URL, timeoutMs: number): [cause: string, fix: string] {
  if (code === 'ETIMEDOUT') {
    return [
      `${url.host} sent no answer within ${formatDuration(timeoutMs)}`,
      'A node waits 10 s for each try. Look at the load on the server, and at any proxy before it.',
    ];
  }
  if (code.includes('CERTIFICATE_REQUIRED')) {
    return [`${url.host} demands a client certificate`, 'Turn that off: Ignition has none.'];
  }
  return [
    `${url.host} ${code.startsWith('HPE_') ? 'does not speak HTTP' : `hung up without an answer (${code})`}`,
    url.protocol === 'http:'
      ? 'If that port speaks TLS, the URL must say https.'
      : 'Check the port, and that any proxy there has a live backend.',
  ];
}
