import { PilotlightError } from '../../base/errors.ts';
import type { NamespaceOf } from '../../pools/namespace-of.ts';
import type { Store } from '../../pools/store.ts';
import { ALL_NAMESPACES, type Caller } from './login.ts';
import type { Access, Route, Visible } from './route.ts';

const EVERYTHING: Visible = { everything: true, hasPool: () => true, hasNamespace: () => true };

export interface RightsOptions {
  store: Pick<Store, 'index' | 'namespaces'>;
  /** Without it, a right in the server's namespace covers everything. */
  namespaceOf?: NamespaceOf | undefined;
}

/** The parts of a request that may name a pool, before they are validated. */
export interface Target {
  params: { pool?: string };
  query: unknown;
}

/**
 * The rights of one caller, for the length of one call. A call on one pool needs the right in that
 * pool's namespace, a `filtered` route needs it in any namespace, and every other route in all.
 */
export class Rights {
  readonly #caller: Caller;
  readonly #route: Pick<Route, 'access' | 'filtered'>;
  readonly #options: RightsOptions;
  readonly #pool: string | undefined;
  /** Whether the caller has the route's access, in each namespace that was asked about. */
  readonly #answers = new Map<string, boolean>();

  constructor(
    caller: Caller,
    route: Pick<Route, 'access' | 'filtered'>,
    { params, query }: Target,
    options: RightsOptions,
  ) {
    this.#caller = caller;
    this.#route = route;
    this.#options = options;
    const { pool: filter } = query as { pool?: unknown };
    const isNarrowed = route.filtered && typeof filter === 'string' && filter !== '';
    this.#pool = params.pool ?? (isNarrowed ? filter : undefined);
  }

  /** Rejects with `Forbidden` unless the call may go ahead. It never looks a named pool up. */
  async admit(): Promise<void> {
    const { access, filtered } = this.#route;
    const namespace = this.#namespace();
    if (namespace === undefined) {
      if (!(await this.may(access))) throw this.#refusal('');
    } else if (filtered && this.#pool === undefined) {
      await this.visible();
      if ([...this.#answers.values()].includes(true)) return;
      throw this.#refusal(' in any namespace that this server serves');
    } else if (await this.may(access)) {
      this.#answers.set(namespace, true);
    } else {
      throw this.#refusal(
        namespace === ALL_NAMESPACES ? ' in all namespaces' : ` in namespace ${namespace}`,
      );
    }
  }

  /** Whether the caller has `access` to the call's pool, or to all pools if it names none. */
  may(access: Access): Promise<boolean> {
    return this.#caller.may(access, this.#namespace());
  }

  /** A namespace that is selected after this call is not visible until the next. */
  async visible(): Promise<Visible> {
    const { namespaceOf } = this.#options;
    if (!namespaceOf) return EVERYTHING;
    const [answers, { access }] = [this.#answers, this.#route];
    if (!answers.has(ALL_NAMESPACES)) {
      answers.set(ALL_NAMESPACES, await this.#caller.may(access, ALL_NAMESPACES));
    }
    if (answers.get(ALL_NAMESPACES)) return EVERYTHING;

    const unasked = [...this.#candidates(namespaceOf)].filter((one) => !answers.has(one));
    const allowed = new Set(await this.#caller.allowedAmong(access, unasked));
    for (const namespace of unasked) answers.set(namespace, allowed.has(namespace));
    const hasNamespace = (namespace = namespaceOf()): boolean => answers.get(namespace) === true;
    return { everything: false, hasNamespace, hasPool: (name) => hasNamespace(namespaceOf(name)) };
  }

  #refusal(where: string): PilotlightError {
    const message = `${this.#caller.name} lacks ${this.#route.access} access to pools${where}`;
    return new PilotlightError('Forbidden', message);
  }

  /** The namespace in which the call needs its right, or undefined if pools have no namespaces. */
  #namespace(): string | undefined {
    const { namespaceOf } = this.#options;
    return namespaceOf && (this.#pool === undefined ? ALL_NAMESPACES : namespaceOf(this.#pool));
  }

  #candidates(namespaceOf: NamespaceOf): Set<string> {
    const { store } = this.#options;
    if (this.#pool !== undefined) return new Set([namespaceOf(), namespaceOf(this.#pool)]);
    // A pool may outlast the selection of its namespace, and a machine its pool.
    const pools = [
      ...store.index.pools().map(({ name }) => name),
      ...store.index.machines.all().map(({ pool }) => pool),
    ];
    return new Set([
      namespaceOf(),
      ...(store.namespaces?.() ?? []),
      ...pools.map((name) => namespaceOf(name)),
    ]);
  }
}
