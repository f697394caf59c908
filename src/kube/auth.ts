import { readFile } from 'node:fs/promises';
import type { Agent, OutgoingHttpHeaders } from 'node:http';
import type { AgentOptions, RequestOptions } from 'node:https';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { Http2Pool } from './http2-pool.ts';
import type { ClusterAccess } from './kubeconfig.ts';

/** Loading credentials reads files and may run a plugin, so they are cached for this long. */
const REFRESH_MS = 10_000;
const MAX_IDLE_CONNECTIONS = 16;

export interface Credentials {
  agent: Agent;
  /** There is none without TLS, or behind a proxy. */
  http2: Http2Pool | undefined;
  headers: OutgoingHttpHeaders;
  auth: RequestOptions['auth'];
}

/** Caches the credentials, and keeps one connection pool until the TLS files change. */
export class KubeAuth {
  readonly #access: ClusterAccess;
  readonly #pingMs: number;
  #latest: Credentials | undefined;
  #fileToken: string | undefined;
  #credentials: Promise<Credentials> | undefined;
  #refreshAt = 0;
  #pool: (Pick<Credentials, 'agent' | 'http2'> & { tls: unknown }) | undefined;

  /** `pingMs` is the interval at which an HTTP/2 connection is checked. */
  constructor(access: ClusterAccess, pingMs: number) {
    this.#access = access;
    this.#pingMs = pingMs;
  }

  credentials(): Promise<Credentials> {
    if (!this.#credentials || performance.now() >= this.#refreshAt) {
      this.#refreshAt = performance.now() + REFRESH_MS;
      this.#credentials = this.#load();
      this.#credentials.catch(() => (this.#credentials = undefined));
    }
    return this.#credentials;
  }

  /** Calls that are refused together cause one reload between them. */
  forgetCredentials(refused: Credentials): void {
    if (refused !== this.#latest) return;
    this.#access.plugin?.forget();
    this.#latest = undefined;
    this.#credentials = undefined;
  }

  /** When one pooled connection turns out to be dead, the other idle ones probably are too. */
  dropIdleConnections(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) {
      socket?.destroy();
    }
  }

  close(): void {
    this.#pool?.agent.destroy();
    this.#pool?.http2?.close();
  }

  async #load(): Promise<Credentials> {
    const options = await this.#requestOptions();
    const tls = [options.ca, options.cert, options.key];
    if (!this.#pool || !isDeepStrictEqual(this.#pool.tls, tls)) {
      // Calls under way finish on the old connections, which then close.
      if (this.#pool) this.#pool.agent.maxFreeSockets = 0;
      this.dropIdleConnections();
      this.#pool = { ...this.#newPool(options), tls };
    }
    const { agent, http2 } = this.#pool;
    const headers = options.headers as OutgoingHttpHeaders;
    this.#latest = { agent, http2, headers, auth: options.auth };
    return this.#latest;
  }

  #newPool(options: RequestOptions): Pick<Credentials, 'agent' | 'http2'> {
    // The library's agent knows the TLS options and the proxy, but closes after each request.
    const agent = options.agent as Agent & { options?: AgentOptions & RequestOptions };
    Object.assign(agent, { keepAlive: true, maxFreeSockets: MAX_IDLE_CONNECTIONS });
    if (!agent.options) return { agent, http2: undefined };
    // The library sets this key to undefined, which would hide a request's timeout from the proxy.
    delete agent.options.timeout;
    // Each connection, and so each watch, would otherwise parse and keep its own certificates.
    const secureContext = createSecureContext(agent.options);
    agent.options.secureContext = secureContext;

    const { server, config } = this.#access;
    const isDirectTls = server.protocol === 'https:' && !config.getCurrentCluster()?.proxyUrl;
    const { servername, rejectUnauthorized = true } = agent.options;
    const tls = { secureContext, servername, rejectUnauthorized };
    return { agent, http2: isDirectTls ? new Http2Pool(server, tls, this.#pingMs) : undefined };
  }

  async #requestOptions(): Promise<RequestOptions> {
    const { config, plugin } = this.#access;
    const issued = await plugin?.credential();
    const token = issued?.token ?? (await this.#readTokenFile());
    // The library builds its agent from these, unless the kubeconfig has a certificate of its own.
    const options: RequestOptions = {
      cert: issued?.clientCertificateData ?? undefined,
      key: issued?.clientKeyData ?? undefined,
    };
    await config.applyToHTTPSOptions(options).catch((error: unknown) => {
      // The parser's message quotes what an auth provider's command printed.
      throw error instanceof SyntaxError ? new Error('the credential plugin gave no JSON') : error;
    });
    const headers = options.headers as OutgoingHttpHeaders;
    if (token) headers.Authorization = `Bearer ${token}`;
    return options;
  }

  /** While the file is missing or empty, the last token read stays, or the kubeconfig's own. */
  async #readTokenFile(): Promise<string | undefined> {
    const { config, tokenFile } = this.#access;
    if (!tokenFile) return undefined;
    try {
      const token = (await readFile(tokenFile, 'utf8')).trim();
      if (!token) throw new Error(`the token file ${tokenFile} is empty`);
      this.#fileToken = token;
    } catch (error) {
      if (!this.#fileToken && !config.getCurrentUser()?.token) throw error;
    }
    return this.#fileToken;
  }
}
