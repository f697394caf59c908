import { API_PREFIX } from '../http/admin/route.ts';
import type { NodeList, PoolList, PoolView, TrafficView } from '../http/admin/schemas.ts';

const TIMEOUT_MS = 15_000;
const NODES_SHOWN = 50;

/** All that the page shows, as of one refresh. */
export interface Snapshot {
  /** The server's time, since ages are computed from the server's timestamps. */
  now: number;
  pools: PoolView[];
  waiting: NodeList;
  refused: NodeList;
  traffic: TrafficView;
  partial: boolean;
}

/** The credential does not work, and sending it again would count as another failed login. */
export class CredentialRefused extends Error {}

export async function readSnapshot(credential: string, stop: AbortSignal): Promise<Snapshot> {
  if (!/^[ -~]+$/.test(credential)) throw new CredentialRefused('this is not an admin credential');
  const signal = AbortSignal.any([stop, AbortSignal.timeout(TIMEOUT_MS)]);
  let now = Date.now();

  async function get<Answer>(route: string): Promise<Answer> {
    const headers = { authorization: `Bearer ${credential}` };
    const response = await fetch(`.${API_PREFIX}/${route}`, { headers, signal }).catch(() => {
      throw new Error('The server cannot be reached');
    });
    if (!response.ok) throw await errorOf(response);
    now = Date.parse(response.headers.get('date') ?? '') || now;
    return (await response.json()) as Answer;
  }

  // This request goes first, so that a wrong credential costs one failed login and not four.
  const list = await get<PoolList>('pools');
  const [waiting, refused, traffic] = await Promise.all([
    get<NodeList>(`nodes?outcome=waiting&limit=${NODES_SHOWN}`),
    get<NodeList>(`nodes?outcome=refused&limit=${NODES_SHOWN}`),
    get<TrafficView>('traffic'),
  ]);
  const partial = [list, waiting, refused, traffic].some((answer) => answer.partial);
  return { now, pools: list.pools, waiting, refused, traffic, partial };
}

async function errorOf(response: Response): Promise<Error> {
  // A proxy in between may answer with anything.
  const problem = (await response.json().catch(() => null)) as { detail?: string } | null;
  const detail = problem?.detail ?? `status ${response.status}`;
  return [401, 403, 429].includes(response.status)
    ? new CredentialRefused(detail)
    : new Error(`The server could not answer: ${detail}`);
}
