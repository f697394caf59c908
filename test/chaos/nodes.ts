import { setMaxListeners } from 'node:events';
import { bootNode, type BootResult } from '../support/ignition.ts';
import { Balancer, type Link } from './balancer.ts';
import type { Pool } from './pools.ts';
import type { Random } from './random.ts';
import type { Replica } from './replica.ts';
import type { Target } from './target.ts';

/** The client logs this when a body is cut off. */
const CUT = /failed to fetch config: .*(unexpected EOF|connection reset)/;

/** Boots real Ignition clients through the balancer, and judges what each ends up with. */
export class Nodes {
  readonly failed: string[] = [];
  readonly wrong: string[] = [];
  started = 0;
  retried = 0;
  cutByKill = 0;
  readonly #booting = new Set<Promise<void>>();
  readonly #balancer: Balancer;
  readonly #ca: string;
  readonly #deadline: AbortSignal;

  constructor({ replicas, credentials }: Target, deadline: AbortSignal) {
    this.#balancer = new Balancer(replicas);
    this.#ca = credentials.ca;
    this.#deadline = deadline;
    setMaxListeners(0, deadline);
  }

  get booting(): number {
    return this.#booting.size;
  }

  /** Starts a node with any of the pool's tokens. A third of them ask for gzip. */
  boot(pool: Pool, random: Random): Promise<void> {
    const [token, gzip] = [random.pick(pool.tokens), random.below(3) === 0];
    return this.#track(this.#balancer.open().then((link) => this.#run(pool, link, token, gzip)));
  }

  /** Starts a node whose download from `replica` stalls until its link is resumed. */
  async bootStalling(pool: Pool, replica: Replica): Promise<{ link: Link; done: Promise<void> }> {
    const link = await this.#balancer.open(replica);
    return { link, done: this.#track(this.#run(pool, link, pool.tokens[0], false)) };
  }

  async allDone(): Promise<void> {
    await Promise.all(this.#booting);
  }

  #track(boot: Promise<void>): Promise<void> {
    this.started++;
    const tracked = boot.finally(() => this.#booting.delete(tracked));
    this.#booting.add(tracked);
    return tracked;
  }

  async #run(pool: Pool, link: Link, token: string, gzip: boolean) {
    const oldest = pool.settled;
    const payload = {
      source: `https://127.0.0.1:${link.port}/ignition${gzip ? '.gz' : ''}`,
      compression: gzip ? 'gzip' : undefined,
      httpHeaders: [{ name: 'Authorization', value: `Bearer ${token}` }],
    };
    const tls = { certificateAuthorities: [{ source: `data:;base64,${btoa(this.#ca)}` }] };
    const ignition = { version: '3.2.0', config: { merge: [payload] }, security: { tls } };
    const node = await bootNode({ ignition }, { signal: this.#deadline }).finally(link.close);
    this.#checkResult(node, pool, oldest, link);
  }

  #checkResult({ code, log, root }: BootResult, pool: Pool, oldest: number, link: Link) {
    if (log.includes('attempt #2')) this.retried++;
    if (code === 1 && link.lostToKill && CUT.test(log)) {
      this.cutByKill++;
    } else if (code !== 0) {
      const end = code === null ? 'still waited at the deadline' : 'failed';
      this.failed.push(`a node of ${pool.name} ${end}: ${log.trim().slice(-400)}`);
    } else {
      const file = root.get('/etc/motd');
      const motd = file?.kind === 'file' ? file.contents.toString() : 'no file';
      if (pool.versions.includes(motd, oldest)) return;
      this.wrong.push(`a node of ${pool.name} ${oldest} or later got: ${motd.split('\n')[0]}`);
    }
  }
}
