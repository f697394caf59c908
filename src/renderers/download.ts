import type { Dispatcher } from 'undici';
import { readUpTo } from '../base/bytes.ts';
import { formatDuration } from '../base/duration.ts';
import { overLimit } from '../base/size.ts';
import { MAX_CONFIG_BYTES } from '../ignition/limits.ts';
import { basicCredentials } from '../net/basic-auth.ts';
import type { FailureCode } from '../pools/pool.ts';
import { RenderError } from '../render/renderer.ts';

export interface DownloadLimits {
  /** The connect timeout includes the name lookup and the TLS handshake. */
  connectMs: number;
  headersMs: number;
  /** The longest silence inside the body. */
  bodyIdleMs: number;
  maxBytes: number;
}

export interface DownloadOptions {
  /** PEM certificates to trust in place of the system's. */
  ca?: string;
  /** The name that the certificate must cover, in place of the URL's host. */
  servername?: string;
  /** What error messages call the server, in place of its URL. */
  name?: string;
  /** The spec to ask for in `Accept`. */
  spec?: string;
  limits?: Partial<DownloadLimits>;
  /** Closes the connection. The download then rejects with the signal's reason. */
  signal: AbortSignal;
}

export const DEFAULT_SPEC = '3.2.0';
const DEFAULT_LIMITS: DownloadLimits = {
  connectMs: 10_000,
  headersMs: 120_000,
  bodyIdleMs: 30_000,
  maxBytes: MAX_CONFIG_BYTES,
};

const UNTRUSTED = 'has a certificate from an untrusted CA';
/** Fixed wordings by error code, because the system's messages hold addresses and ids that vary. */
const CAUSES: Record<string, string> = {
  ECONNREFUSED: 'refused the connection',
  ECONNRESET: 'closed the connection without an answer',
  UND_ERR_SOCKET: 'closed the connection without an answer',
  ENOTFOUND: 'has a host name that does not resolve',
  EAI_AGAIN: 'has a host name that does not resolve',
  CERT_HAS_EXPIRED: 'has an expired certificate',
  ERR_TLS_CERT_ALTNAME_INVALID: 'has a certificate for another name',
  ERR_SSL_WRONG_VERSION_NUMBER: 'does not speak TLS',
  ERR_SSL_PACKET_LENGTH_TOO_LONG: 'does not speak TLS',
  CERT_SIGNATURE_FAILURE: UNTRUSTED,
  DEPTH_ZERO_SELF_SIGNED_CERT: UNTRUSTED,
  SELF_SIGNED_CERT_IN_CHAIN: UNTRUSTED,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: UNTRUSTED,
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: UNTRUSTED,
};

/** The server answered, but not with 200. */
export class StatusError extends RenderError {
  readonly status: number;

  constructor(server: string, status: number) {
    const hint = status >= 300 && status < 400 ? ', and redirects are not followed' : '';
    const code = status === 404 || status === 410 ? 'InputMissing' : 'Unreachable';
    super(code, `${server} answered ${status}${hint}`);
    this.status = status;
  }
}

/** The server answered 200 with a whole body that cannot be a config. */
export class UnusableBodyError extends RenderError {}

/** A URL without the parts that may hold a secret. */
export function redactedUrl(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

/**
 * Gets an Ignition config within limits, on a new connection. Resolves to the whole body of
 * a 200, not yet parsed. Rejects with `RenderError`, which is a `StatusError` for other statuses.
 */
export async function download(address: string | URL, options: DownloadOptions): Promise<Buffer> {
  const { ca, servername, spec = DEFAULT_SPEC, signal } = options;
  const limits = { ...DEFAULT_LIMITS, ...options.limits };
  const url = new URL(address);
  const server = options.name ?? redactedUrl(url);
  const { Client } = (await import('undici')).default;
  signal.throwIfAborted();

  // The socket is given a signal too, since undici cannot drop one that is still connecting.
  // It is a signal of its own, because the socket never removes its listener from one.
  const connection = new AbortController();
  const abort = () => connection.abort();
  signal.addEventListener('abort', abort);
  const client = new Client(url.origin, {
    // As in Ignition, any certificate in `ca` is trusted, even one that is not self-signed.
    connect: {
      ca,
      allowPartialTrustChain: true,
      servername,
      timeout: limits.connectMs,
      signal: connection.signal,
    },
    headersTimeout: limits.headersMs,
    bodyTimeout: limits.bodyIdleMs,
  });

  let response: Dispatcher.ResponseData | undefined;
  try {
    const path = `${url.pathname}${url.search}`;
    const headers = headersFor(url, spec);
    response = await client.request({ method: 'GET', path, headers, signal: connection.signal });
    if (response.statusCode !== 200) throw new StatusError(server, response.statusCode);
    return await readConfig(server, response, limits.maxBytes);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof RenderError) throw error;
    // The error carries no `cause`, because undici's errors can hold bytes of the answer.
    const [code, what] = explain(error, response !== undefined, limits);
    throw new RenderError(code, `${server} ${what}`);
  } finally {
    signal.removeEventListener('abort', abort);
    await client.destroy();
  }
}

function headersFor({ username, password }: URL, spec: string): Record<string, string> {
  return {
    // A machine-config-server that is asked for no version answers in spec 2.2.0.
    accept: `application/vnd.coreos.ignition+json;version=${spec}, */*;q=0.1`,
    'accept-encoding': 'identity',
    'user-agent': 'pilotlight',
    ...((username || password) && {
      authorization: `Basic ${basicCredentials(username, password)}`,
    }),
  };
}

async function readConfig(
  server: string,
  { headers, body }: Dispatcher.ResponseData,
  maxBytes: number,
): Promise<Buffer> {
  const invalid = (what: string) =>
    new UnusableBodyError('InvalidPayload', `${server} answered with ${what}`);
  const announced = Number(headers['content-length']);
  if (announced > maxBytes) throw invalid(overLimit(announced, maxBytes));

  const bytes = await readUpTo(body, maxBytes);
  if (bytes.length > maxBytes) throw invalid(`at least ${overLimit(bytes.length, maxBytes)}`);
  if (bytes.length === 0) throw invalid('an empty body');
  // The body decides, since `Content-Type` is often wrong either way.
  if (/^\s*</.test(bytes.toString('utf8', 0, 1024))) throw invalid('HTML or XML, not a config');
  return bytes;
}

function explain(error: unknown, inBody: boolean, limits: DownloadLimits): [FailureCode, string] {
  const { code, name } = error as NodeJS.ErrnoException;
  switch (code) {
    case 'UND_ERR_CONNECT_TIMEOUT':
      return ['Unreachable', `accepted no connection within ${formatDuration(limits.connectMs)}`];
    case 'UND_ERR_HEADERS_TIMEOUT':
      return ['Timeout', `sent no answer within ${formatDuration(limits.headersMs)}`];
    case 'UND_ERR_BODY_TIMEOUT':
      return ['Timeout', `stalled for ${formatDuration(limits.bodyIdleMs)} inside its answer`];
    default:
      if (inBody) return ['InvalidPayload', 'cut its answer off'];
      if (name === 'HTTPParserError') return ['Unreachable', 'does not speak HTTP'];
      return ['Unreachable', CAUSES[code ?? name] ?? `could not be reached (${code ?? name})`];
  }
}
