import type { ChildOptions } from '../support/child.ts';
import { settableClock } from '../support/clock.ts';
import { call } from '../support/http.ts';
import type { LogLine } from '../support/log.ts';
import { freePort } from '../support/ports.ts';
import { ServerProcess } from '../support/server-process.ts';
import type { Credentials, RunContext } from './target.ts';
import { until } from './until.ts';

export interface ReplicaOptions extends Pick<ChildOptions, 'env' | 'wrapper'> {
  flags: string[];
  credentials: Credentials;
  /** Forwards a local port to one of the replica's, if it runs on another network. */
  forward?: (port: number) => Promise<number>;
}

/** Parses each log line only once, because a long run polls a log of many megabytes. */
class ReplicaProcess extends ServerProcess {
  readonly #lines: LogLine[] = [];
  #parsedUntil = 0;

  override logs(message?: string): LogLine[] {
    const { output } = this.child;
    const end = output.lastIndexOf('\n') + 1;
    for (const line of output.slice(this.#parsedUntil, end).split('\n')) {
      if (line.startsWith('{')) this.#lines.push(JSON.parse(line));
    }
    this.#parsedUntil = end;
    return this.#lines.filter(({ msg }) => message === undefined || msg === message);
  }
}

export type Replica = Awaited<ReturnType<typeof startReplica>>;

/** Starts a replica, which keeps its ports when its process is restarted. */
export async function startReplica(
  { flags, credentials, forward = async (port) => port, ...options }: ReplicaOptions,
  { profile, deadline, whenDone }: RunContext,
) {
  const own = await Promise.all([freePort(), freePort(), freePort()]);
  const [port, adminPort, metricsPort] = await Promise.all(own.map(forward));
  const urls = {
    nodes: `https://127.0.0.1:${port}`,
    admin: `http://127.0.0.1:${adminPort}`,
    metrics: `http://127.0.0.1:${metricsPort}`,
  };
  const args = [
    ...['addr', 'admin-addr', 'metrics-addr'].map((flag, at) => `--${flag}=127.0.0.1:${own[at]}`),
    ...credentials.flags,
    ...flags,
    `--render-timeout=${profile.renderTimeout}`,
    `--shutdown-delay=${profile.shutdownDelayMs}ms`,
    // A slow machine must not make a shutdown cut a download.
    '--shutdown-timeout=5m',
  ];
  const clock = settableClock(0, whenDone);
  options.env = { ...options.env, ...clock.env };
  const processes: ServerProcess[] = [];
  const killed = new Set<ServerProcess>();
  const signalled = new Set<ServerProcess>();
  const failedStarts: string[] = [];
  const current = () => processes[processes.length - 1];
  whenDone(() => current()?.child.kill());

  function launch() {
    const { ca, adminToken } = credentials;
    processes.push(Object.assign(new ReplicaProcess(args, options), { urls, ca, adminToken }));
  }

  /** Starts the process and, like a supervisor, restarts it if it exits before it is ready. */
  async function start() {
    deadline.throwIfAborted();
    launch();
    async function isReady() {
      if (current().child.running) return (await call(`${urls.metrics}/readyz`)).status === 200;
      failedStarts.push(current().child.output.trim().split('\n').at(-1) ?? '');
      launch();
      throw new Error(failedStarts.at(-1));
    }
    await until('a replica to be ready', isReady, deadline);
  }

  await start();
  return {
    port,
    clock,
    /** Every process that this replica has run, oldest first. */
    processes,
    /** The processes that got SIGKILL. */
    killed,
    /** The processes that were told to stop, in either way. */
    signalled,
    /** The last log line of each process that exited before it was ready. */
    failedStarts,
    get server() {
      return current();
    },
    start,
    async stop(signal: 'SIGTERM' | 'SIGKILL') {
      const server = current();
      if (!server.child.running) throw new Error(`a replica died:\n${server.child.lastLines}`);
      signalled.add(server);
      if (signal === 'SIGKILL') killed.add(server);
      const code = await server.stop(signal);
      if (signal === 'SIGTERM' && code !== 0) {
        throw new Error(`a replica exited with ${code}:\n${server.child.lastLines}`);
      }
    },
  };
}
