import type { ChildOptions } from '../support/child.ts';
import { call } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { ServerProcess } from '../support/server-process.ts';
import type { Credentials, Setting } from './target.ts';
import { until } from './until.ts';

export interface ReplicaOptions extends Pick<ChildOptions, 'env' | 'wrapper'> {
  flags: string[];
  credentials: Credentials;
  /** Gives a port here that leads to one of the replica's, if it runs on another network. */
  forward?: (port: number) => Promise<number>;
}

export type Replica = Awaited<ReturnType<typeof startReplica>>;

/** A place for a server, which keeps its ports from one process to the next. */
export async function startReplica(
  { flags, credentials, forward = async (port) => port, ...options }: ReplicaOptions,
  { profile, deadline, whenDone }: Setting,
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
    // No download is to be cut because the machine is slow.
    '--shutdown-timeout=5m',
  ];
  const lives: ServerProcess[] = [];
  const killed = new Set<ServerProcess>();
  const failedStarts: string[] = [];
  const current = () => lives[lives.length - 1];
  whenDone(() => current()?.child.kill());

  function launch() {
    const { ca, adminToken } = credentials;
    lives.push(Object.assign(new ServerProcess(args, options), { urls, ca, adminToken }));
  }

  /** As a supervisor would, it tries again if the process gives up. */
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
    /** Every process that has had this place, oldest first. */
    lives,
    /** Those that got SIGKILL. */
    killed,
    /** The last words of each process that gave up before it was ready. */
    failedStarts,
    get server() {
      return current();
    },
    start,
    async stop(signal: 'SIGTERM' | 'SIGKILL') {
      const server = current();
      if (!server.child.running) throw new Error(`a replica died:\n${server.child.lastLines}`);
      if (signal === 'SIGKILL') killed.add(server);
      const code = await server.stop(signal);
      if (signal === 'SIGTERM' && code !== 0) {
        throw new Error(`a replica exited with ${code}:\n${server.child.lastLines}`);
      }
    },
  };
}
