import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { saying } from '../../support/configs.ts';
import { type Answer, call } from '../../support/http.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';

type Json = Answer['json'];

const site = newSite({ 'good/a.ign': saying('a'), 'bad/a.ign': '{' }, untilSuiteEnds());
let server: ServerProcess;
let description: Json;
/** By route, such as `GET /pools/{pool}`. */
const operations = new Map<string, Json>();

beforeAll(async () => {
  server = await site.serve();
  await Promise.all([server.until('good'), server.until('bad', 'failed')]);
  description = (await call(`${server.urls.admin}/openapi.json`)).json;
  for (const [path, methods] of Object.entries<object>(description.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      operations.set(`${method.toUpperCase()} ${path.replace('/api/v1', '')}`, operation);
    }
  }
});

/** Allows no field that the schema leaves out, although clients are told to expect new ones. */
function strictly(schema: object) {
  const close = (_key: string, part: Json) =>
    Object.keys(part?.properties ?? {}).length > 0
      ? { ...part, additionalProperties: false }
      : part;
  return z.fromJSONSchema(JSON.parse(JSON.stringify(schema), close));
}

test('every answer is as /openapi.json describes it', async () => {
  const { id, token } = (await server.api('POST /pools/good/tokens')).json;
  await server.fetch(token);
  site.write({ 'good/pool.yaml': 'publish: manual\n' });
  await expect.poll(() => server.pool('good')).toMatchObject({ publish: 'manual' });
  site.write({ 'good/a.ign': saying('c') });
  await expect.poll(() => server.pool('good')).toMatchObject({ candidate: 2 });
  const bodies: Record<string, object> = {
    createToken: { ttlSeconds: 60, maxUses: 2, hostname: 'a', config: JSON.parse(saying('b')) },
    tryRevision: { machines: [], only: true },
    rotateToken: { graceSeconds: 60 },
  };

  const statuses = new Set<number>();
  for (const pool of ['good', 'bad', 'none', 'good']) {
    for (const [route, { operationId, responses, requestBody }] of operations) {
      const body = bodies[operationId];
      if (body) strictly(requestBody.content['application/json'].schema).parse(body);
      const answer = await server.api(route.replace('{pool}', pool).replace('{id}', id), body);
      statuses.add(answer.status);

      const { content, headers = {} } = responses[answer.status] ?? responses.default;
      if (answer.headers['pilotlight-warning'])
        expect(headers).toHaveProperty('Pilotlight-Warning');
      if (!content) {
        expect(answer.text).toBe('');
        continue;
      }
      const { schema } = content[`${answer.headers['content-type']?.split(';')[0]}`];
      const resolved = schema.$ref ? description.components.schemas.Problem : schema;
      expect(strictly(resolved).safeParse(answer.json).error, route).toBeUndefined();
    }
  }
  expect([...statuses].sort()).toEqual([200, 201, 202, 204, 404, 409]);
});

test('the manual lists the routes and fields of /openapi.json, and no others', () => {
  const rows = readFileSync(new URL('../../../docs/api.md', import.meta.url), 'utf8')
    .split('\n')
    .map((line) =>
      line
        .replaceAll('`', '')
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );

  const documented = rows
    .filter(([route]) => /^[A-Z]+ \//.test(route))
    .map(([route, name, access, body, answer]) => [route, name, access, body, answer.slice(0, 3)]);
  const described = [...operations].map(([route, operation]) => [
    route,
    operation.operationId,
    /`(\w+)`/.exec(operation.description)?.[1],
    Object.keys(operation.requestBody?.content['application/json'].schema.properties ?? {}).join(
      ', ',
    ),
    Object.keys(operation.responses)[0],
  ]);
  expect(documented.sort()).toEqual(described.sort());

  const firstCells = rows.flatMap(([first = '']) => first.split(', '));
  for (const parameter of [...operations.values()].flatMap(({ parameters }) => parameters)) {
    if (parameter.in === 'query') expect(firstCells).toContain(parameter.name);
  }
});
