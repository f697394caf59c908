import type { Login } from '../http/admin/login.ts';
import type { Endpoint } from '../http/admin/tokens.ts';
import type { Replicas } from '../net/peer-client.ts';
import type { Store } from '../pools/store.ts';
import type { Renderers, RenderPlanner } from '../render/planner.ts';
import type { FitCheck } from '../render/publish.ts';
import type { RevisionService } from '../revisions/service.ts';
import type { ServingCertificate } from '../tls/serving-certificate.ts';
import type { TokenService } from '../tokens/service.ts';
import type { Leader } from './leader.ts';

/** The parts of a server that is listening for nodes. */
export interface Serving {
  leader: Leader;
  planner: RenderPlanner;
  checkFit: FitCheck;
  revisions: RevisionService;
  tokens: TokenService;
  certificate: ServingCertificate | undefined;
  endpoint: () => Endpoint;
}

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
  /** Runs the platform's own controllers, which need the nodes' URL, until `signal` aborts. */
  runControllers?(serving: Serving, signal: AbortSignal): Promise<void>;
  /** Tells the other replicas where the admin listener is, until `signal` aborts. */
  announce?(
    adminUrl: string,
    certificate: ServingCertificate | undefined,
    signal: AbortSignal,
  ): Promise<void>;
}
