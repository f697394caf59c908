// Asks the other replicas for their in-memory observations. `http/peers.ts` answers.
import { once } from 'node:events';
import { get as httpGet, type IncomingMessage } from 'node:http';
import { get as httpsGet, type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { unlessAborted } from '../base/wait.ts';
import type { Gather, Observations } from '../nodes/observations.ts';
import { pinnedTo } from '../tls/pinning.ts';

const TIMEOUT_MS = 2000;

export interface Peer {
  identity: string;
  url: string;
  /** The only certificate that the peer may present, in PEM. */
  cert?: string | undefined;
}

export interface Replicas {
  identity: string;
  /** The secret that all replicas share. It is accepted on the peer route only. */
  token(): Promise<string>;
  others(): Promise<Peer[]>;
}

/** Joins the local observations with those of the other replicas, if there are any. */
export function gatherer(
  local: Pick<Observations, 'read'>,
  replicas: Replicas | undefined,
  log: Logger,
  timeoutMs = TIMEOUT_MS,
): Gather {
  return async (topic, pool) => {
    const signal = AbortSignal.timeout(timeoutMs);
    let partial: true | undefined;
    const onNoReply = (replica: string) => (error: unknown) => {
      log.debug({ replica, cause: messageOf(error) }, 'replica did not reply');
      partial = true;
      return [];
    };
    const askOthers = async (all: Replicas): Promise<unknown[]> => {
      const [token, peers] = await unlessAborted(Promise.all([all.token(), all.others()]), signal);
      const headers = { authorization: `Bearer ${token}` };
      const query = pool === undefined ? '' : `?pool=${encodeURIComponent(pool)}`;
      const answers = peers.map((peer) =>
        getFromPeer(peer, topic + query, { headers, signal }).catch(onNoReply(peer.identity)),
      );
      return (await Promise.all(answers)).flat();
    };

    const others = replicas ? await askOthers(replicas).catch(onNoReply('any')) : [];
    const own = local.read(topic, pool);
    return { items: [...own, ...others] as typeof own, partial };
  };
}

async function getFromPeer(peer: Peer, path: string, options: RequestOptions): Promise<unknown[]> {
  const url = `${peer.url}/peer/v1/${encodeURIComponent(peer.identity)}/${path}`;
  // A peer is known by its certificate alone, since none covers a pod's address.
  const refuse = (): Error => new Error('another certificate');
  const request = url.startsWith('https:')
    ? httpsGet(url, { ...options, agent: false, ...pinnedTo([peer.cert ?? ''], refuse) })
    : httpGet(url, { ...options, agent: false });
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  if (response.statusCode !== 200) {
    response.destroy();
    throw new Error(`it answered ${response.statusCode ?? 'nothing'}`);
  }
  const items = await json(response);
  if (!Array.isArray(items)) throw new Error('it answered with no list');
  return items as unknown[];
}
