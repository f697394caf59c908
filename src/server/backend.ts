import type { Logger } from 'pino';
import type { Login } from '../http/admin/login.ts';
import type { Replicas } from '../net/peer-client.ts';
import type { Store } from '../pools/store.ts';
import type { Renderers } from '../render/planner.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { ServingCertificate } from '../tls/serving-certificate.ts';

/** A store, and what else comes with the place where it lives. */
export interface Backend {
  store: Store;
  /** Whether `open` may wait for long, so that `/healthz` must be up before it. */
  remote: boolean;
  open(signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
  pod?: Renderers['pod'];
  /** Ways into the admin API beside the admin token. */
  logins?: Login[];
  replicas?: Replicas;
  /** Tells the other replicas where the admin listener is, until `signal` aborts. */
  announce?(
    adminUrl: string,
    identity: ServingCertificate | undefined,
    signal: AbortSignal,
  ): Promise<void>;
}

export interface BackendParts {
  env: NodeJS.ProcessEnv;
  metrics: Metrics;
  log: Logger;
}
