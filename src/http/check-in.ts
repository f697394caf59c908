import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { addressOf, bearerCredential } from './headers.ts';

/** Resolves to whether the credential is valid, and rejects if trying again may help. */
export type TakeCheckIn = (credential: string, address: string) => Promise<boolean>;

export function checkInRoute(app: FastifyInstance, checkIn: TakeCheckIn, log: Logger): void {
  void app.register((scope, _options, done) => {
    // A check-in says everything in its credential, so a body of any type is left unread.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser('*', (_request, _body, parsed) => parsed(null));

    scope.post('/check-in', async (request, reply) => {
      const address = addressOf(request);
      const credential = bearerCredential(request.headers.authorization) ?? '';
      try {
        if (await checkIn(credential, address)) return await reply.code(204).send();
      } catch (error) {
        log.warn({ address, cause: messageOf(error) }, 'check-in not taken');
        return reply.code(503).header('retry-after', '5').send('Try again.\n');
      }
      log.info({ address }, 'check-in refused');
      return reply
        .code(401)
        .header('www-authenticate', 'Bearer realm="pilotlight"')
        .send('This check-in credential is not known, or is too old.\n');
    });
    done();
  });
}
