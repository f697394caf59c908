import { Child, type ChildOptions } from './child.ts';
import { cleanEnv, pilotlightFor } from './cli.ts';
import { type Answer, call, type CallOptions } from './http.ts';
import type { LogLine } from './log.ts';
import { waitUntil } from './wait-until.ts';

export const IGNITION_HEADERS = {
  'user-agent': 'Ignition/2.14.0',
  accept: 'application/vnd.coreos.ignition+json;version=3.3.0, */*;q=0.1',
};

const ANY_PORTS = {
  PILOTLIGHT_ADDR: '127.0.0.1:0',
  PILOTLIGHT_ADMIN_ADDR: '127.0.0.1:0',
  PILOTLIGHT_METRICS_ADDR: '127.0.0.1:0',
};

/** A running `pilotlight serve`, on any store, and the ways to talk to it. */
export class ServerProcess {
  readonly child: Child;
  urls = { nodes: '', admin: '', metrics: '' };
  /** Empty without `--boot-addr`. */
  bootUrl = '';
  /** The caller sets the admin token and the CA, because they depend on the store. */
  adminToken = '';
  ca: string | undefined;

  /** Unless `args` or `env` say otherwise, it listens on free loopback ports. */
  constructor(args: string[], { env, ...options }: ChildOptions = {}) {
    this.child = new Child(pilotlightFor(env, ['serve', ...args]), {
      ...options,
      env: cleanEnv({ ...ANY_PORTS, ...env }),
    });
  }

  async listening(): Promise<this> {
    await waitUntil('the server to listen', async () => {
      if (!this.child.running) throw new Error(`the server has exited:\n${this.child.output}`);
      return this.logs('listening').length > 0;
    });
    const { nodes, admin, metrics } = this.logs('listening')[0] as LogLine & typeof this.urls;
    this.urls = { nodes, admin, metrics };
    this.bootUrl = `${this.logs('listening')[0].boot ?? ''}`;
    return this;
  }

  /** The log so far, or its lines with one message. */
  logs(message?: string): LogLine[] {
    const lines = this.child.output.split('\n').slice(0, -1);
    const parsed = lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
    return parsed.filter(({ msg }) => message === undefined || msg === message);
  }

  /** Asks for a payload as a plain HTTP client does. */
  fetch(token?: string, options: CallOptions & { path?: string } = {}): Promise<Answer> {
    const { path = '/ignition', headers, ...rest } = options;
    const credential = token === undefined ? undefined : { authorization: `Bearer ${token}` };
    return call(this.urls.nodes + path, {
      ca: this.ca,
      headers: { ...credential, ...headers },
      ...rest,
    });
  }

  /** `route` is such as `POST /pools/a/tokens`. */
  api(route: string, body?: object, credential = this.adminToken): Promise<Answer> {
    const [method, path] = route.split(' ');
    return call(`${this.urls.admin}/api/v1${path}`, {
      method,
      ca: this.ca,
      headers: { authorization: `Bearer ${credential}` },
      body: body && JSON.stringify(body),
    });
  }

  async pool(name: string) {
    return (await this.api(`GET /pools/${encodeURIComponent(name)}`)).json;
  }

  /** Waits for a pool to be in a state, and gives its status. */
  async until(name: string, state = 'ready') {
    let pool = await this.pool(name);
    await waitUntil(`pool ${name} to be ${state}`, async () => {
      pool = await this.pool(name);
      return pool.state === state;
    }).catch((cause) => {
      throw new Error(`${cause.message}; it is ${JSON.stringify(pool)}`, { cause });
    });
    return pool;
  }

  async userData(pool: string) {
    const answer = await this.api(`GET /pools/${encodeURIComponent(pool)}/user-data`);
    if (answer.status !== 200) throw new Error(`no user data for ${pool}: ${answer.text}`);
    return answer.json;
  }

  async token(pool: string): Promise<string> {
    const [header] = (await this.userData(pool)).ignition.config.merge[0].httpHeaders;
    return header.value.replace('Bearer ', '');
  }

  async metrics(): Promise<string> {
    return (await call(`${this.urls.metrics}/metrics`)).text;
  }

  /** The sum of the samples of a metric that have all the given labels. */
  async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
    const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    const samples = (await this.metrics())
      .split('\n')
      .filter((line) => line.startsWith(`${name} `) || line.startsWith(`${name}{`))
      .filter((line) => wanted.every((label) => line.includes(label)));
    return samples.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  /** Render attempts by this process, failed ones included. */
  renders(): Promise<number> {
    return this.metric('ign_server_payload_cache_miss_total');
  }

  /** Gives the exit code. */
  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | null> {
    await this.child.kill(signal);
    return this.child.exited;
  }
}
