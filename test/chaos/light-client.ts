// A client with Ignition's rules, at a small part of its cost. light-client.test.ts compares them.
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type SecureContext } from 'node:tls';
import { gunzipSync } from 'node:zlib';
import { checkPayload } from '../../src/ignition/check.ts';
import { errorLine } from '../../src/ignition/engine.ts';
import { filesIn } from '../support/configs.ts';
import { IGNITION_HEADERS } from '../support/server-process.ts';

/** Ignition waits this long for the TLS handshake, and as long again for the headers. */
const TIMEOUT_MS = 10_000;
const FIRST_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 5000;
const NEWEST_SPEC = '3.3.0';

export interface LightRequest {
  /** Gives the loopback port for the next connection. */
  nextPort(): number;
  trust: SecureContext;
  token: string;
  /** Whether the user data points at `/ignition.gz`. */
  gzip?: boolean;
  signal: AbortSignal;
}

/** How a fetch ended. Only a `configured` node has booted as it should. */
export type Outcome =
  | { end: 'configured'; files: Record<string, string> }
  | { end: 'refused' | 'cut' | 'invalid' | 'waiting'; detail: string };

/** Fetches until an answer is final, or until the signal aborts. */
export async function fetchLightly(options: LightRequest): Promise<Outcome> {
  for (let attempts = 0; ; attempts++) {
    const outcome = await fetchOnce(options);
    if (outcome.end !== 'waiting') return outcome;
    const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** attempts, MAX_BACKOFF_MS);
    await sleep(backoffMs, undefined, { signal: options.signal }).catch(() => undefined);
    if (options.signal.aborted) return outcome;
  }
}

/** Makes one attempt. Ignition would make another if it ends as `waiting`. */
export async function fetchOnce(options: LightRequest): Promise<Outcome> {
  let response: IncomingMessage;
  try {
    response = await send('GET', options.gzip ? '/ignition.gz' : '/ignition', options);
  } catch (error) {
    return { end: 'waiting', detail: `${error}` };
  }
  const { statusCode = 0, headers, socket } = response;
  try {
    if (statusCode === 200) return readConfig(await buffer(response), options.gzip);
    const detail = `${statusCode} ${response.statusMessage} (${headers['pilotlight-reason']})`;
    return { end: statusCode >= 500 ? 'waiting' : 'refused', detail };
  } catch (error) {
    return { end: options.signal.aborted ? 'waiting' : 'cut', detail: `in mid-body: ${error}` };
  } finally {
    socket.destroy();
  }
}

/** Makes one attempt at a check-in, with the credential as `token`. Rejects unless it is taken. */
export async function checkInOnce(options: LightRequest): Promise<void> {
  const { statusCode, socket } = await send('POST', '/check-in', options);
  socket.destroy();
  if (statusCode !== 204) throw new Error(`the check-in got ${statusCode}`);
}

/** Resolves when the headers have come. Each request has a new connection and a full handshake. */
async function send(method: string, path: string, options: LightRequest) {
  const { nextPort, trust, token, signal } = options;
  const [host, port] = ['127.0.0.1', nextPort()];
  const socket = connect({ host, port, secureContext: trust }).setNoDelay();
  const headers = {
    ...IGNITION_HEADERS,
    'accept-encoding': 'identity',
    authorization: `Bearer ${token}`,
    connection: 'keep-alive',
  };
  const asked = request({ method, host, port, path, headers, createConnection: () => socket });
  const abort = () => socket.destroy(new Error('the run is over'));
  signal.addEventListener('abort', abort);
  socket.once('close', () => signal.removeEventListener('abort', abort));
  // An error after the headers also ends the body, where it is reported.
  asked.on('error', () => undefined);
  const timer = setTimeout(() => socket.destroy(new Error('no headers in time')), TIMEOUT_MS);
  socket.once('secureConnect', () => timer.refresh());
  const [response] = await once(asked.end(), 'response').finally(() => clearTimeout(timer));
  return response as IncomingMessage;
}

/**
 * Uses the product's validator, which its own tests compare with the real client. Ignition takes
 * an empty body for no config and boots unconfigured, which here is as bad as an invalid one.
 */
function readConfig(body: Buffer, gzip = false): Outcome {
  try {
    const bytes = gzip ? gunzipSync(body) : body;
    const { summary, findings } = checkPayload(bytes);
    if (!summary) return { end: 'invalid', detail: errorLine(findings) };
    if (summary.spec > NEWEST_SPEC) return { end: 'invalid', detail: `spec ${summary.spec}` };
    return { end: 'configured', files: filesIn(bytes) };
  } catch (error) {
    return { end: 'invalid', detail: `${error}` };
  }
}
