import type { Logger } from 'pino';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { BackgroundTasks } from '../threads/thread-pool.ts';

/** What the process has only one of, and all parts of the server share. */
export interface Shared {
  env: NodeJS.ProcessEnv;
  log: Logger;
  metrics: Metrics;
  tasks: BackgroundTasks;
  namespaceOf?: NamespaceOf | undefined;
}
