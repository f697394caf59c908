import { STATUS_CODES } from 'node:http';
import * as z from 'zod';
import { API_PREFIX, type Route } from './route.ts';
import { problemSchema } from './schemas.ts';

const PATH_PARAMETER = /:(\w+)/g;

const WARNING_HEADER = {
  'Pilotlight-Warning': {
    description: 'One for each thing that may keep a node from booting.',
    schema: { type: 'string' },
  },
};

/** Describes the admin API from the schemas that validate it. It reveals nothing of one server. */
export function openApi(routes: Route[], version: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) {
    const path = API_PREFIX + route.path.replace(PATH_PARAMETER, '{$1}');
    (paths[path] ??= {})[route.method.toLowerCase()] = operation(route);
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Pilotlight admin API', version },
    security: [{ bearer: [] }],
    paths,
    components: {
      securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } },
      schemas: { Problem: jsonSchema(problemSchema, 'output') },
    },
  };
}

function operation({ action, summary, access, path, query, body, status, answer }: Route): object {
  const inPath = [...path.matchAll(PATH_PARAMETER)].map(([, name]) => {
    return { name, in: 'path', required: true, schema: { type: 'string' } };
  });
  // A query is text on the wire, and OpenAPI wants the type that the text stands for.
  const fields = query ? (jsonSchema(query, 'output').properties ?? {}) : {};
  const inQuery = Object.entries(fields).map(([name, schema]) => ({ name, in: 'query', schema }));
  const problem = { schema: { $ref: '#/components/schemas/Problem' } };
  return {
    operationId: action,
    summary,
    description: `Needs \`${access}\` access.`,
    parameters: [...inPath, ...inQuery],
    requestBody: body && { content: { 'application/json': { schema: jsonSchema(body, 'input') } } },
    responses: {
      [status]: {
        description: STATUS_CODES[status],
        headers: access === 'manage' ? WARNING_HEADER : undefined,
        content: answer && { 'application/json': { schema: jsonSchema(answer, 'output') } },
      },
      default: { description: 'A failure', content: { 'application/problem+json': problem } },
    },
  };
}

function jsonSchema(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const converted = z.toJSONSchema(schema, {
    io,
    override({ jsonSchema: part }) {
      if (part.format === 'date-time') delete part.pattern;
      // A later release may add fields to an answer.
      if (io === 'output') delete part.additionalProperties;
    },
  });
  return { ...converted, $schema: undefined };
}
