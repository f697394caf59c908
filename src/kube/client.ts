import type { Logger } from 'pino';
import { PilotlightError } from '../base/errors.ts';
import { KubeAuth } from './auth.ts';
import type { Kind } from './kinds.ts';
import { type ConfigSources, loadKubeConfig } from './kubeconfig.ts';
import type { KubeObject } from './objects.ts';
import { Resource } from './resource.ts';
import { type Method, type RequestOptions, Transport } from './transport.ts';

export type { Kind, Resource };

export interface ConnectOptions extends ConfigSources {
  namespace: string;
  /** How long each watch lasts before it is renewed. */
  watchSeconds?: number;
  log: Logger;
}

/** Every call has a deadline, and fails with an `ApiError` unless its own signal aborts it. */
export interface KubeClient {
  readonly namespace: string;
  /** `namespace` is the client's own by default. */
  resource<T = KubeObject>(kind: Kind, namespace?: string): Resource<T>;
  /** Calls a path that `resource` does not cover. The response must be JSON. */
  request<T>(method: Method, path: string, options?: RequestOptions): Promise<T>;
  /** Returns the time by the API server's clock, once a response has shown it. */
  serverTime(): number | undefined;
  /** Closes every connection. Later calls fail. */
  close(): void;
}

/** Finds the cluster, but sends nothing yet. Rejects with `BadSetting` if there is none. */
export async function connect({
  namespace,
  watchSeconds = 20,
  log,
  ...sources
}: ConnectOptions): Promise<KubeClient> {
  // `--namespace` is checked with the other flags, but `MY_NAMESPACE` is not one of them.
  if (namespace.includes(',')) {
    const message = `MY_NAMESPACE: expected the name of one namespace, but got ${JSON.stringify(namespace)}`;
    throw new PilotlightError('BadSetting', message);
  }
  const access = await loadKubeConfig(sources);
  const { server } = access;
  // Two pings find a dead connection as soon as an overdue watch does.
  const pingMs = (watchSeconds * 1000) / 2;
  const transport = new Transport(server, new KubeAuth(access, pingMs));
  log.info({ server: server.origin, namespace }, 'using the Kubernetes API');
  return {
    namespace,
    resource: (kind, other = namespace) =>
      new Resource(transport, kind, { namespace: other, watchSeconds }),
    request: (method, path, options) =>
      transport.json({ ...options, method, path, action: `${method} ${path}` }),
    serverTime: () => transport.serverTime(),
    close: () => transport.close(),
  };
}
