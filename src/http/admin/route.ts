import type { z } from 'zod';

export const API_PREFIX = '/api/v1';

/** `read` shows state. `manage` changes something or reveals a token, and is audited. */
export type Access = 'read' | 'manage';

/**
 * Says in which namespaces the caller has the route's access. Anything that belongs to no pool
 * counts as being in the server's namespace.
 */
export interface Visible {
  everything: boolean;
  hasPool: (name: string | undefined) => boolean;
  hasNamespace: (namespace?: string) => boolean;
}

export interface Call<Query, Body> {
  /** Path parameters; empty where the path has none. */
  pool: string;
  id: string;
  name: string;
  query: Query;
  body: Body;
  /**
   * If the call names a pool, and the caller lacks access to all namespaces, only that pool's
   * namespace and the server's are checked.
   */
  visible: () => Promise<Visible>;
  /** Whether the caller also has `manage` access. If so, the call is audited from here on. */
  useManageAccess: () => Promise<boolean>;
  /** Names the token that the call concerned, for the audit log. */
  noteToken: (id: string, pool?: string) => void;
  /** Names the machine that the call concerned, for the audit log. */
  noteMachine: (machine: { name: string; pool?: string }) => void;
  /** Names the revision that the call concerned, and any machines, for the audit log. */
  noteRevision: (revision: number | undefined, machines?: string[]) => void;
  /** Adds a `Pilotlight-Warning` header to the answer. */
  warn: (line: string) => void;
}

/** One operation of the admin API. Its schemas both validate and document it. */
export interface Route<
  Query extends z.ZodObject = z.ZodObject,
  Body extends z.ZodObject = z.ZodObject,
  Answer extends z.ZodType = z.ZodType,
> {
  /** The operation's name in the audit log and in OpenAPI. */
  action: string;
  summary: string;
  method: 'GET' | 'POST' | 'DELETE';
  /** The path under `API_PREFIX`. */
  path: string;
  access: Access;
  /**
   * The handler shows and changes only what is `visible`, so access in any namespace will do.
   * Otherwise a route needs it in the namespace of its `:pool`, or if it has none, in all.
   */
  filtered?: true;
  query?: Query;
  body?: Body;
  status: 200 | 201 | 202 | 204;
  answer?: Answer;
  handle(call: Call<z.output<Query>, z.output<Body>>): Promise<z.input<Answer>>;
}

/** Infers a handler's types from the route's schemas. */
export function route<
  Query extends z.ZodObject,
  Body extends z.ZodObject,
  Answer extends z.ZodType = z.ZodVoid,
>(definition: Route<Query, Body, Answer>): Route {
  return definition;
}
