// A client with Ignition's rules, at a small part of its cost. light-client.test.ts compares them.
// It is stricter in one way: it follows no redirect, which Ignition would follow without its token.
import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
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
  /** Is called before each attempt, whether or not that needs a new connection. */
  onAttempt?(): void;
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
export function fetchLightly(options: LightRequest): Promise<Outcome> {
  return withSender(options, async (send) => {
    for (let attempts = 0; ; attempts++) {
      const outcome = await attemptFetch(send, options);
      if (outcome.end !== 'waiting') return outcome;
      const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** attempts, MAX_BACKOFF_MS);
      await sleep(backoffMs, undefined, { signal: options.signal }).catch(() => undefined);
      if (options.signal.aborted) return outcome;
    }
  });
}

/** Makes one attempt. Ignition would make another if it ends as `waiting`. */
export function fetchOnce(options: LightRequest): Promise<Outcome> {
  return withSender(options, (send) => attemptFetch(send, options));
}

/** Makes one attempt at a check-in, with the credential as `token`. Rejects unless it is taken. */
export async function checkInOnce(options: LightRequest): Promise<void> {
  const { statusCode } = await withSender(options, (send) => send('POST', '/check-in'));
  if (statusCode !== 204) throw new Error(`the check-in got ${statusCode}`);
}

async function attemptFetch(send: Send, options: LightRequest): Promise<Outcome> {
  options.onAttempt?.();
  let response: IncomingMessage;
  try {
    response = await send('GET', options.gzip ? '/ignition.gz' : '/ignition');
  } catch (error) {
    return { end: 'waiting', detail: `${error}` };
  }
  const { statusCode = 0, headers } = response;
  if (statusCode !== 200) {
    // Ignition keeps its connection, and so its replica, only after an answer of length 0.
    if (headers['content-length'] === '0') response.resume();
    else response.socket.destroy();
    const detail = `${statusCode} ${response.statusMessage} (${headers['pilotlight-reason']})`;
    return { end: statusCode >= 500 ? 'waiting' : 'refused', detail };
  }
  try {
    return readConfig(await buffer(response), options.gzip);
  } catch (error) {
    return { end: options.signal.aborted ? 'waiting' : 'cut', detail: `in mid-body: ${error}` };
  }
}

/** Resolves when the headers have come. */
type Send = (method: string, path: string) => Promise<IncomingMessage>;

/** Runs one node's requests. They share no connection or TLS session with another node's. */
async function withSender<T>(options: LightRequest, action: (send: Send) => Promise<T>) {
  const { nextPort, trust, token, signal } = options;
  const host = '127.0.0.1';
  let port = 0;
  const agent = Object.assign(new Agent({ keepAlive: true }), {
    createConnection: () => connect({ host, port, secureContext: trust }).setNoDelay(),
  });
  const headers = {
    ...IGNITION_HEADERS,
    'accept-encoding': 'identity',
    authorization: `Bearer ${token}`,
  };

  const send: Send = async (method, path) => {
    if (Object.keys(agent.freeSockets).length === 0) port = nextPort();
    const asked = request({ method, host, port, path, headers, agent });
    // An error after the headers also ends the body, where it is reported.
    asked.on('error', () => undefined);
    const timer = setTimeout(() => asked.destroy(new Error('no headers in time')), TIMEOUT_MS);
    if (!asked.reusedSocket) {
      asked.once('socket', (socket) => socket.once('secureConnect', () => timer.refresh()));
    }
    const [response] = await once(asked.end(), 'response').finally(() => clearTimeout(timer));
    return response;
  };

  const hangUp = () => agent.destroy();
  signal.addEventListener('abort', hangUp);
  try {
    return await action(send);
  } finally {
    signal.removeEventListener('abort', hangUp);
    hangUp();
  }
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
    return { end: 'configured', files: { ...filesIn(bytes), ...unitFilesIn(bytes) } };
  } catch (error) {
    return { end: 'invalid', detail: `${error}` };
  }
}

function unitFilesIn(payload: Buffer): Record<string, string> {
  const units: { name: string; contents: string }[] = JSON.parse(`${payload}`).systemd?.units ?? [];
  return Object.fromEntries(
    units.map(({ name, contents }) => [`/etc/systemd/system/${name}`, contents]),
  );
}
