import { setMaxListeners } from 'node:events';
import { createSecureContext, type SecureContext } from 'node:tls';
import { credentialIn, CURL_CONFIG } from '../e2e/check-in/node.ts';
import { Balancer, type Link, type Route } from './balancer.ts';
import { describeNode, findViolation, type Identity } from './entitlement.ts';
import { checkInOnce, fetchLightly, fetchOnce, type Outcome } from './light-client.ts';
import { fetchWithIgnition } from './real-client.ts';
import type { Replica } from './replica.ts';
import { Tally } from './report.ts';
import type { Target } from './target.ts';
import { until } from './until.ts';

/** The check-in unit's curl retries every failure at this interval. */
const CHECK_IN_RETRY_MS = 5000;

export type Client = 'real' | 'light';

export interface BootOptions {
  client: Client;
  gzip?: boolean;
  /** The node fetches its config, and never comes up to check in. */
  hangs?: boolean;
}

export type Progress = 'unconfigured' | 'configured' | 'checked in';

interface Fetched {
  outcome: Outcome;
  retried: boolean;
  /** The payload was not chosen before this time. */
  from: number;
  /** Whether the server of its last connection got SIGKILL. */
  lostToKill: boolean;
}

/** Boots nodes through the balancer, and judges what each ends up with. */
export class Nodes {
  readonly tally = new Tally();
  readonly #booting = new Set<Promise<unknown>>();
  readonly #balancer: Balancer;
  readonly #ca: string;
  readonly #trust: SecureContext;
  readonly #deadline: AbortSignal;

  constructor({ replicas, credentials }: Target, deadline: AbortSignal) {
    this.#balancer = new Balancer(replicas);
    this.#ca = credentials.ca;
    this.#trust = createSecureContext({ ca: credentials.ca });
    this.#deadline = deadline;
    setMaxListeners(0, deadline);
  }

  /** Resolves once the node has ended its fetch and, if its config says so, its check-in. */
  boot(identity: Identity, { client, gzip = false, hangs }: BootOptions): Promise<Progress> {
    const fetching =
      client === 'real'
        ? this.#balancer.open().then((link) => this.#fetchWithIgnition(identity, link, gzip))
        : this.#fetchLightly(identity, gzip, fetchLightly);
    return this.#track(identity, client, fetching, hangs);
  }

  /** Starts a real client whose download from `replica` stalls until its link is resumed. */
  async bootStalling(identity: Identity, replica: Replica) {
    const link = await this.#balancer.open(replica);
    return {
      link,
      done: this.#track(identity, 'real', this.#fetchWithIgnition(identity, link, false)),
    };
  }

  /** Asks once with a token that may rightly be refused. Resolves to whether it got a 200. */
  async tryCopy(identity: Identity): Promise<boolean> {
    const fetched = await this.#fetchLightly(identity, false, fetchOnce);
    const { end } = fetched.outcome;
    if (end === 'refused' || end === 'waiting') {
      this.tally.count('copies of limited tokens turned away');
      return false;
    }
    this.#judge(identity, fetched);
    return true;
  }

  /** Resolves to whether the check-in was taken before `signal` aborted. */
  async checkIn(credential: string, signal = this.#deadline): Promise<boolean> {
    const nextPort = () => this.#balancer.route().port;
    const request = { nextPort, trust: this.#trust, token: credential, signal };
    const attempt = () => checkInOnce(request).then(() => true);
    try {
      await until('a check-in', attempt, signal, CHECK_IN_RETRY_MS);
      this.tally.count('check-ins');
      return true;
    } catch (error) {
      this.tally.harm['failed check-ins'].push(`${(error as Error).cause}`);
      return false;
    }
  }

  async allDone(): Promise<void> {
    await Promise.all(this.#booting);
  }

  #track(identity: Identity, client: Client, fetching: Promise<Fetched>, hangs = false) {
    const finish = async (fetched: Fetched): Promise<Progress> => {
      this.tally.count('fetches');
      if (client === 'real') this.tally.count('fetches by the real client');
      if (fetched.retried) this.tally.count('fetches that had to retry');
      this.#judge(identity, fetched);
      if (fetched.outcome.end !== 'configured') return 'unconfigured';
      const curlConfig = fetched.outcome.files[CURL_CONFIG];
      if (!curlConfig || hangs) return 'configured';
      return (await this.checkIn(credentialIn(curlConfig))) ? 'checked in' : 'configured';
    };
    const tracked = fetching.then(finish).finally(() => this.#booting.delete(tracked));
    this.#booting.add(tracked);
    return tracked;
  }

  async #fetchWithIgnition(
    { token, userData }: Identity,
    link: Link,
    gzip: boolean,
  ): Promise<Fetched> {
    const from = performance.now();
    const request = {
      port: link.port,
      ca: this.#ca,
      token,
      gzip,
      userData,
      signal: this.#deadline,
    };
    const result = await fetchWithIgnition(request).finally(link.close);
    return { ...result, from, lostToKill: link.lostToKill };
  }

  /** A light client is judged by the time of its last attempt alone. */
  async #fetchLightly({ token }: Identity, gzip: boolean, fetch: typeof fetchOnce) {
    let route: Route | undefined;
    const startTimes: number[] = [];
    const outcome = await fetch({
      nextPort: () => (route = this.#balancer.route()).port,
      onAttempt: () => startTimes.unshift(performance.now()),
      trust: this.#trust,
      token,
      gzip,
      signal: this.#deadline,
    });
    const lostToKill = route?.wasKilled() ?? false;
    return { outcome, retried: startTimes.length > 1, from: startTimes[0], lostToKill };
  }

  #judge(identity: Identity, { outcome, from, lostToKill }: Fetched): void {
    const { tally } = this;
    if (outcome.end === 'configured') {
      const violation = findViolation(identity, outcome.files, { from, until: performance.now() });
      if (violation) tally.harm['wrong payloads'].push(`${describeNode(identity)} ${violation}`);
    } else if (outcome.end === 'cut' && lostToKill) {
      tally.count('bodies cut by kill -9');
    } else {
      const end = outcome.end === 'waiting' ? 'still waited at the deadline' : 'failed';
      tally.harm['failed boots'].push(`${describeNode(identity)} ${end}: ${outcome.detail}`);
    }
  }
}
