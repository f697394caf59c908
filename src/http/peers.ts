// How replicas ask each other for what they have seen but not stored.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { get as httpGet, type IncomingMessage } from 'node:http';
import { get as httpsGet, type RequestOptions } from 'node:https';
import { json } from 'node:stream/consumers';
import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { unlessAborted } from '../base/wait.ts';
import { type Gather, isTopic, type Observations } from '../nodes/observations.ts';
import { sameSecret } from './admin/login.ts';
import { bearerCredential } from './headers.ts';

const TIMEOUT_MS = 2000;

type Seen = Pick<Observations, 'read'>;

export interface Peer {
  identity: string;
  url: string;
  /** The one certificate that it may present. */
  cert?: string | undefined;
}

export interface Replicas {
  identity: string;
  /** The secret that all replicas share. It opens this route and no other. */
  token(): Promise<string>;
  others(): Promise<Peer[]>;
}

export function peerRoute(app: FastifyInstance, seen: Seen, replicas: Replicas): void {
  app.get<{ Params: { identity: string; topic: string }; Querystring: { pool?: string } }>(
    '/peer/v1/:identity/:topic',
    async ({ headers, params, query }, reply) => {
      const credential = bearerCredential(headers.authorization) ?? '';
      if (!sameSecret(credential, await replicas.token())) return reply.code(401).send();
      // Another replica may since have taken the address of the one that is meant.
      if (params.identity !== replicas.identity || !isTopic(params.topic)) {
        return reply.code(404).send();
      }
      return seen.read(params.topic, query.pool);
    },
  );
}

/** Without `replicas`, this process is the only one. */
export function gatherer(seen: Seen, replicas: Replicas | undefined, log: Logger): Gather {
  return async (topic, pool) => {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    let partial: true | undefined;
    const missed = (replica: string) => (error: unknown) => {
      log.debug({ replica, cause: messageOf(error) }, 'replica did not reply');
      partial = true;
      return [];
    };
    const askOthers = async (all: Replicas): Promise<unknown[]> => {
      const [token, peers] = await unlessAborted(Promise.all([all.token(), all.others()]), signal);
      const headers = { authorization: `Bearer ${token}` };
      const query = pool === undefined ? '' : `?pool=${encodeURIComponent(pool)}`;
      const answers = peers.map((peer) =>
        ask(peer, topic + query, { headers, signal }).catch(missed(peer.identity)),
      );
      return (await Promise.all(answers)).flat();
    };

    const others = replicas ? await askOthers(replicas).catch(missed('any')) : [];
    const own = seen.read(topic, pool);
    return { items: [...own, ...others] as typeof own, partial };
  };
}

async function ask(peer: Peer, path: string, options: RequestOptions): Promise<unknown[]> {
  const url = `${peer.url}/peer/v1/${encodeURIComponent(peer.identity)}/${path}`;
  const request = url.startsWith('https:')
    ? httpsGet(url, { ...options, agent: false, ...pinnedTo(peer.cert ?? '') })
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

/** Trusts one certificate, whoever signed it and whatever it names: none covers a pod's address. */
function pinnedTo(cert: string): RequestOptions {
  const { fingerprint256 } = new X509Certificate(cert);
  return {
    ca: cert,
    allowPartialTrustChain: true,
    checkServerIdentity: (_host, shown) =>
      shown.fingerprint256 === fingerprint256 ? undefined : new Error('another certificate'),
  };
}
