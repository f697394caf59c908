import type { Logger } from 'pino';
import type { PodSource } from '../../../pools/source.ts';
import { RenderError } from '../../../render/renderer.ts';
import type { ClusterInputs } from './cluster-inputs.ts';
import { type InputSnapshot, PULL_SECRET, SERVER_CONFIG_MAP, USER_BUNDLE } from './snapshot.ts';

/** One minute, plus a second because the API server rounds its timestamps down. */
const GRACE_PERIOD_MS = 61_000;

/** HyperShift never updates these two hashes, so an edit in place would mismatch for ever. */
const WRITTEN_ONCE = [
  { hash: 'pullSecret', key: 'pull-secret-hash', kind: 'Secret', name: PULL_SECRET },
  {
    hash: 'trustBundle',
    key: 'additional-trust-bundle-hash',
    kind: 'ConfigMap',
    name: USER_BUNDLE,
  },
] as const;

/** Compares the namespace's objects with the hashes that a token Secret expects of them. */
export class HashChecker {
  readonly #inputs: ClusterInputs;
  readonly #replan: () => void;
  readonly #log: Logger;
  readonly #loggedWarnings = new Set<string>();
  /** The ends of the grace periods that have a timer, and whether that timer has fired. */
  readonly #graceIsOver = new Map<number, boolean>();

  /** `replan` is called when a grace period has ended. */
  constructor(inputs: ClusterInputs, replan: () => void, log: Logger) {
    this.#inputs = inputs;
    this.#replan = replan;
    this.#log = log;
  }

  /** Throws `InputPending`, or returns a warning for each mismatch whose grace period is over. */
  check({ hashes: wanted, createdAt }: PodSource, snapshot: InputSnapshot): string[] {
    const { hashes: found, cloudConfig } = snapshot;
    const lags = (hash: keyof typeof found) =>
      Boolean(wanted[hash]) && wanted[hash] !== found[hash];
    const both = (hash: keyof typeof found) =>
      `(has ${printable(found[hash])}, expected ${printable(wanted[hash])})`;

    if (lags('configuration')) {
      const message = `ConfigMap ${SERVER_CONFIG_MAP} is out of date ${both('configuration')}`;
      throw new RenderError('InputPending', message);
    }
    if (cloudConfig && lags('cloudConfig')) {
      const message = `cloud config hash mismatch in ConfigMap ${cloudConfig} ${both('cloudConfig')}`;
      throw new RenderError('InputPending', message, { tag: 'cloud-config' });
    }
    const mismatches = WRITTEN_ONCE.filter(({ hash }) => lags(hash)).map(({ key, kind, name }) => {
      const cause = `${kind} ${name} does not match the token Secret's ${key}`;
      // The period runs from stored times, so that replicas agree and a restart does not repeat it.
      const graceEndsAt = Math.max(createdAt, this.#inputs.changedAt(name)) + GRACE_PERIOD_MS;
      if (graceEndsAt <= Date.now() || this.#graceIsOver.get(graceEndsAt)) return cause;
      this.#replanAt(graceEndsAt);
      throw new RenderError('InputPending', `${cause} yet`);
    });
    return mismatches.map((cause) => {
      if (!this.#loggedWarnings.has(cause)) this.#log.warn({ cause }, 'using the live object');
      this.#loggedWarnings.add(cause);
      return `${cause}; the live object was used`;
    });
  }

  /** Lets each warning be logged once more, for when the inputs have changed. */
  forgetWarnings(): void {
    this.#loggedWarnings.clear();
  }

  #replanAt(at: number): void {
    if (this.#graceIsOver.has(at)) return;
    this.#graceIsOver.set(at, false);
    const end = (): void => {
      this.#graceIsOver.set(at, true);
      this.#replan();
    };
    // A clock that is behind must not make the wait longer than the period.
    setTimeout(end, Math.min(at - Date.now(), GRACE_PERIOD_MS)).unref();
  }
}

function printable(hash = ''): string {
  return /^[\w-]{1,64}$/.test(hash) ? hash : JSON.stringify(hash.slice(0, 64));
}
