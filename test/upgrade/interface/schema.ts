/* eslint-disable @typescript-eslint/no-explicit-any -- JSON schemas are read as they come */
type Schema = Record<string, any>;

/** These keywords may refuse an input, or stand in for one. */
const INPUT_RULES = /^(type|required|default|pattern|format|\$ref|(exclusiveM|m)(in|ax)\w+)$/;

/**
 * Lists what a JSON schema promises. An input keeps its rules, and may gain optional fields and
 * choices. An output keeps its fields, types and values, and may gain any.
 */
export function schemaFacts(path: string, schema: Schema, io: 'input' | 'output'): string[] {
  if (typeof schema !== 'object') return [];
  const rules = Object.entries(schema).filter(([keyword]) => INPUT_RULES.test(keyword));
  const values = schema.enum ?? ('const' in schema ? [schema.const] : []);
  const own =
    io === 'input'
      ? [
          `accepts ${JSON.stringify(Object.fromEntries(rules.sort()))}`,
          ...(values.length === 0 ? ['is not limited to choices'] : []),
          ...(schema.additionalProperties === false ? [] : ['refuses no unknown field']),
        ]
      : [
          `is ${[schema.type, schema.format, schema.$ref].filter(Boolean).join(' ')}`,
          ...(schema.required ?? []).map((field: string) => `always has ${field}`),
        ];
  const named = (prefix: string, schemas = {}) =>
    Object.entries<Schema>(schemas).map(([name, one]) => [prefix + name, one] as const);
  const children = [
    ...named('.', schema.properties),
    ...named('#', schema.definitions),
    ...named('|', schema.anyOf ?? schema.oneOf),
    ['[]', schema.items] as const,
    ['.*', schema.additionalProperties] as const,
  ];
  return [
    ...[...own, ...values.map((value) => `may be ${value}`)].map((fact) => `${path} ${fact}`),
    ...children.flatMap(([step, child]) => schemaFacts(path + step, child, io)),
  ];
}

/** Lists the routes of an OpenAPI document, with the fields of their requests and responses. */
export function openApiFacts({ paths, components }: Schema): string[] {
  const contentFacts = (path: string, part: Schema | undefined, io: 'input' | 'output') =>
    Object.entries<Schema>(part?.content ?? {}).flatMap(([type, { schema }]) =>
      schemaFacts(`${path} ${type} $`, schema, io),
    );
  const operationFacts = (route: string, operation: Schema) => [
    `${route} is ${operation.operationId}: ${operation.description}`,
    ...operation.parameters.flatMap(({ name, in: place, schema }: Schema) =>
      schemaFacts(`${route} ${place} ${name}`, schema, 'input'),
    ),
    ...contentFacts(`${route} body`, operation.requestBody, 'input'),
    ...Object.entries<Schema>(operation.responses).flatMap(([status, response]) => [
      `${route} answers ${status}`,
      ...Object.keys(response.headers ?? {}).map((name) => `${route} ${status} header ${name}`),
      ...contentFacts(`${route} ${status}`, response, 'output'),
    ]),
  ];
  return [
    ...Object.entries<Schema>(paths).flatMap(([path, methods]) =>
      Object.entries<Schema>(methods).flatMap(([method, operation]) =>
        operationFacts(`${method.toUpperCase()} ${path}`, operation),
      ),
    ),
    ...Object.entries<Schema>(components.schemas).flatMap(([name, schema]) =>
      schemaFacts(name, schema, 'output'),
    ),
  ];
}
