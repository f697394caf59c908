import type { FastifyInstance } from 'fastify';
import type { Metrics } from '../telemetry/metrics.ts';

/** `notReady` says why the server should get no traffic, or returns undefined. */
export function healthRoutes(app: FastifyInstance, notReady: () => string | undefined): void {
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_request, reply) => {
    const why = notReady();
    return reply.code(why ? 503 : 200).send(`${why ?? 'ok'}\n`);
  });
}

export function metricsRoute(app: FastifyInstance, metrics: Metrics): void {
  app.get('/metrics', async (_request, reply) =>
    reply.type(metrics.contentType).send(await metrics.text()),
  );
}

/** Replaces Fastify's 404, which repeats the URL and any token in it. */
export function plainNotFound(app: FastifyInstance, hint: string): void {
  app.setNotFoundHandler((_request, reply) => reply.code(404).send(`Not found. ${hint}\n`));
}
