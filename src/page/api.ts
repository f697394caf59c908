import { API_PREFIX } from '../http/admin/route.ts';
import type { MachineList } from '../http/admin/machine-schemas.ts';
import type { NodeList, PoolList, PoolView, TrafficView } from '../http/admin/schemas.ts';

const TIMEOUT_MS = 15_000;
const NODES_PER_GROUP = 10;

/** All that the page shows, as of one refresh. */
export interface Snapshot {
  /** The server's time, since ages are computed from the server's timestamps. */
  takenAt: number;
  /** The browser's time at the same moment. */
  receivedAt: number;
  pools: PoolView[];
  nodes: NodeList;
  inventory: MachineList;
  traffic: TrafficView;
  partial: boolean;
}

/** The credential does not work, and sending it again would count as another failed login. */
export class CredentialRefused extends Error {}

/** Reads the admin API with one credential, until `stop` aborts. */
export class Api {
  readonly #credential: string;
  readonly #stop: AbortSignal;
  #serverTime = Date.now();

  constructor(credential: string, stop: AbortSignal) {
    this.#credential = credential;
    this.#stop = stop;
  }

  async get<Answer>(route: string): Promise<Answer> {
    if (!/^[ -~]+$/.test(this.#credential)) {
      throw new CredentialRefused('this is not an admin credential');
    }
    const signal = AbortSignal.any([this.#stop, AbortSignal.timeout(TIMEOUT_MS)]);
    const headers = { authorization: `Bearer ${this.#credential}` };
    const response = await fetch(`.${API_PREFIX}/${route}`, { headers, signal }).catch(unreachable);
    if (!response.ok) throw await errorOf(response);
    this.#serverTime = Date.parse(response.headers.get('date') ?? '') || Date.now();
    return (await response.json().catch(unreachable)) as Answer;
  }

  /** Calls `onProgress` when the first of its two rounds of requests is answered. */
  async snapshot(onProgress: () => void): Promise<Snapshot> {
    // This request goes first, so that a wrong credential costs one failed login and not four.
    const list = await this.get<PoolList>('pools');
    onProgress();
    const [nodes, inventory, traffic] = await Promise.all([
      this.get<NodeList>(`nodes?perGroup=${NODES_PER_GROUP}`),
      this.get<MachineList>('machines'),
      this.get<TrafficView>('traffic'),
    ]);
    const partial = [list, nodes, traffic].some((answer) => answer.partial);
    const times = { takenAt: this.#serverTime, receivedAt: Date.now() };
    return { ...times, pools: list.pools, nodes, inventory, traffic, partial };
  }
}

function unreachable(): never {
  throw new Error('The server cannot be reached');
}

async function errorOf(response: Response): Promise<Error> {
  // A proxy in between may answer with anything.
  const problem = (await response.json().catch(() => null)) as { detail?: string } | null;
  const detail = problem?.detail ?? `status ${response.status}`;
  return [401, 403, 429].includes(response.status)
    ? new CredentialRefused(detail)
    : new Error(`The server could not answer: ${detail}`);
}
