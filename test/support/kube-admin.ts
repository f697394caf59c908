import { createSecureContext } from 'node:tls';
import { Pool } from 'undici';
import type { AdminCredentials } from './kube-pki.ts';

export interface KubeObject {
  metadata: {
    name: string;
    uid: string;
    resourceVersion: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    [field: string]: unknown;
  };
  data?: Record<string, string>;
  [field: string]: unknown;
}

/** One kind of object, as plain JSON. Any answer but a success is a `KubeError`. */
export interface Resource<T = KubeObject> {
  get(name: string): Promise<T>;
  list(query?: { labelSelector?: string; fieldSelector?: string }): Promise<T[]>;
  create(object: object): Promise<T>;
  /** A JSON merge patch, in which null removes a key. `name` may end in `/status`. */
  patch(name: string, patch: object): Promise<T>;
  delete(name: string, options?: { gracePeriodSeconds?: number }): Promise<void>;
}

class KubeError extends Error {
  readonly status: number;

  constructor(request: string, status: number, body: string) {
    super(`${request} answered ${status}: ${body}`);
    this.status = status;
  }
}

/** For `.catch`: turns one status into undefined, and lets other errors through. */
export function ignoreStatus(status: number): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof KubeError && error.status === status)) throw error;
  };
}

const REQUEST_TIMEOUT_MS = 60_000;

/** The tests' own API client, which shares no code with the client under test. */
export class KubeAdmin {
  readonly #pool: Pool;

  constructor(url: string, credentials: AdminCredentials) {
    const secureContext = createSecureContext(credentials);
    // Without keep-alive, no request can meet a connection to an API server that was killed.
    this.#pool = new Pool(url, { connect: { secureContext }, pipelining: 0 });
  }

  /** `type` is a core plural, `secrets`, or a qualified one, `coordination.k8s.io/v1/leases`. */
  resource<T = KubeObject>(type: string, namespace?: string): Resource<T> {
    const parts = type.split('/');
    const plural = parts.pop();
    const group = parts.length > 0 ? `/apis/${parts.join('/')}` : '/api/v1';
    const path = `${group}${namespace ? `/namespaces/${namespace}` : ''}/${plural}`;
    return {
      get: (name) => this.request('GET', `${path}/${name}`),
      list: async (query) =>
        (await this.request<{ items: T[] }>('GET', `${path}?${new URLSearchParams(query)}`)).items,
      create: (object) => this.request('POST', path, object),
      patch: (name, patch) => this.request('PATCH', `${path}/${name}`, patch),
      delete: async (name, options) => {
        await this.request('DELETE', `${path}/${name}`, options);
      },
    };
  }

  /** Gives the parsed answer, or its text if it is not JSON. */
  async request<T = KubeObject>(method: string, path: string, body?: object): Promise<T> {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const response = await this.#pool.request({
      method,
      path,
      headers: { 'content-type': type },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    const text = await response.body.text();
    if (response.statusCode >= 300)
      throw new KubeError(`${method} ${path}`, response.statusCode, text);
    return response.headers['content-type'] === 'application/json' ? JSON.parse(text) : (text as T);
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }
}
