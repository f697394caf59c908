import type { Agent, OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { isDeepStrictEqual } from 'node:util';
import type { KubeConfig } from '@kubernetes/client-node';

/** Loading credentials reads files and may run a plugin, so they are cached for this long. */
const REFRESH_MS = 10_000;
const MAX_IDLE_CONNECTIONS = 16;

export interface Credentials {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  auth: RequestOptions['auth'];
}

/** Caches the credentials, and keeps one connection pool until the TLS files change. */
export class KubeAuth {
  readonly #config: KubeConfig;
  #credentials: Promise<Credentials> | undefined;
  #refreshAt = 0;
  #pool: { agent: Agent; tls: unknown } | undefined;

  constructor(config: KubeConfig) {
    this.#config = config;
  }

  credentials(): Promise<Credentials> {
    if (!this.#credentials || performance.now() >= this.#refreshAt) {
      this.#refreshAt = performance.now() + REFRESH_MS;
      this.#credentials = this.#load();
      this.#credentials.catch(() => this.forgetCredentials());
    }
    return this.#credentials;
  }

  forgetCredentials(): void {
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
  }

  async #load(): Promise<Credentials> {
    const options: RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options).catch((error: unknown) => {
      // The parser's message quotes what the plugin printed.
      throw error instanceof SyntaxError ? new Error('the credential plugin gave no JSON') : error;
    });
    const tls = [options.ca, options.cert, options.key];
    if (!this.#pool || !isDeepStrictEqual(this.#pool.tls, tls)) {
      // Calls under way finish on the old connections, which then close.
      if (this.#pool) this.#pool.agent.maxFreeSockets = 0;
      this.dropIdleConnections();
      // The library's agent knows the TLS options and the proxy, but closes after each request.
      const pooling = { keepAlive: true, maxFreeSockets: MAX_IDLE_CONNECTIONS };
      this.#pool = { agent: Object.assign(options.agent as Agent, pooling), tls };
    }
    const headers = options.headers as OutgoingHttpHeaders;
    return { agent: this.#pool.agent, headers, auth: options.auth };
  }
}
