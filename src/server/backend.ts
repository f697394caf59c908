import type { Login } from '../http/admin/login.ts';
import type { Replicas } from '../net/peer-client.ts';
import type { Store } from '../pools/store.ts';
import type { Renderers } from '../render/planner.ts';
import type { ServingCertificate } from '../tls/serving-certificate.ts';

/** A store, with whatever else its platform (a directory or Kubernetes) gives the server. */
export interface Backend {
  store: Store;
  /** Whether `open` may wait for an API server, in which case `/healthz` must be up first. */
  remote: boolean;
  open(signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
  pod?: Renderers['pod'];
  /** Ways to log in to the admin API, besides the admin token. */
  logins?: Login[];
  replicas?: Replicas;
  /** Tells the other replicas where the admin listener is, until `signal` aborts. */
  announce?(
    adminUrl: string,
    certificate: ServingCertificate | undefined,
    signal: AbortSignal,
  ): Promise<void>;
}
