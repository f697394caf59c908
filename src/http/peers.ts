import type { FastifyInstance } from 'fastify';
import type { Replicas } from '../net/peer-client.ts';
import { isTopic, type Observations } from '../nodes/observations.ts';
import { sameSecret } from './admin/login.ts';
import { bearerCredential } from './headers.ts';

/** Serves this replica's observations to the other replicas. */
export function peerRoute(
  app: FastifyInstance,
  local: Pick<Observations, 'read'>,
  replicas: Replicas,
): void {
  app.get<{ Params: { identity: string; topic: string }; Querystring: { pool?: string } }>(
    '/peer/v1/:identity/:topic',
    async ({ headers, params, query }, reply) => {
      const credential = bearerCredential(headers.authorization) ?? '';
      if (!sameSecret(credential, await replicas.token())) return reply.code(401).send();
      // This replica may have inherited the address of the one that the caller wants.
      if (params.identity !== replicas.identity || !isTopic(params.topic)) {
        return reply.code(404).send();
      }
      return local.read(params.topic, query.pool);
    },
  );
}
