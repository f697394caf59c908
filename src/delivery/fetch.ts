import * as z from 'zod';
import type { TokenBinding } from '../pools/pool-index.ts';
import type { Render } from '../pools/pool.ts';
import type { Templates } from '../pools/templates.ts';
import type { Extra } from './slots.ts';

/** Fetches are stored, and travel in credentials, so a change here is a new format of both. */
export const fetchSchema = z.strictObject({
  /** Only a fetch that was given a check-in credential has an id. */
  id: z.string().optional(),
  pool: z.string(),
  poolUid: z.string(),
  tokenId: z.string(),
  /** Whether the token stands for one node, so that a later fetch replaces this one. */
  isSoleNode: z.boolean().optional(),
  machine: z.string().optional(),
  hostname: z.string().optional(),
  address: z.string(),
  userAgent: z.string(),
  /** The digest of the pool's payload. */
  digest: z.string(),
  revision: z.number().optional(),
  /** For a machine, a digest of all that its config was made from. */
  content: z.string().optional(),
  hasKernelArguments: z.boolean().optional(),
  fetchedAt: z.number(),
  /** Takes the place of `fetchedAt` in comparisons, if an earlier fetch has a later time. */
  orderedAt: z.number().optional(),
  /** When the node becomes overdue. Absent if no check-in is expected. */
  dueAt: z.number().optional(),
  bootedAt: z.number().optional(),
});

/** One delivery of a payload, and the check-in that followed it. It holds nothing secret. */
export type Fetch = z.output<typeof fetchSchema>;

export const FETCH_STATES = ['fetched', 'booted', 'overdue'] as const;
export type FetchState = (typeof FETCH_STATES)[number];

export function fetchState({ bootedAt, dueAt = Infinity }: Fetch, now: number): FetchState {
  if (bootedAt !== undefined) return 'booted';
  return now >= dueAt ? 'overdue' : 'fetched';
}

export interface Client {
  address: string;
  userAgent: string;
  /** The request's `Host` header. */
  host: string | undefined;
}

/** What a node is about to be served from. */
export interface Served {
  render: Render;
  revision?: number | undefined;
  /** Only a machine gets templates. */
  templates?: Templates | undefined;
}

/**
 * Gives the fetch to record and the check-in to add to the body, where the pool has them.
 * `problem` says why the node must wait for its check-in credential.
 */
export type BeginFetch = (
  binding: TokenBinding,
  served: Served,
  client: Client,
) => { fetch?: Fetch; extra?: Extra; problem?: string };
