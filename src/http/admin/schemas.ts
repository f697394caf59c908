import * as z from 'zod';
import { OUTCOMES } from '../../delivery/decision.ts';
import { SPECS } from '../../ignition/spec.ts';
import { isHttp } from '../../ignition/syntax/url.ts';
import { FETCH_STATES } from '../../delivery/fetch.ts';
import { REASONS } from '../../nodes/events.ts';
import { TROUBLES } from '../../nodes/trouble.ts';
import { FAILURE_CODES, POOL_STATES } from '../../pools/pool.ts';
import { RENDERERS } from '../../pools/source.ts';
import { DEFAULT_GRACE_MS } from '../../tokens/keyring.ts';
import { revisionStatusSchema } from './revision-schemas.ts';

const TEN_YEARS_SECONDS = 10 * 366 * 86_400;

const seconds = z.int().max(TEN_YEARS_SECONDS, 'must be at most ten years');
const time = z.iso.datetime();
export const flag = z.stringbool().default(false);
// Ignition fails on some URLs that JavaScript accepts, such as one with a bare % in its password.
const proxyUrl = z
  .string()
  .refine((url) => /^https?:\/\/[^/]/i.test(url) && isHttp(url) && URL.canParse(url), {
    error: 'must be an http or https URL, with any special characters percent-encoded',
  });
const partial = z
  .literal(true)
  .optional()
  .describe('A replica did not reply, so what only it has seen is missing.');

export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string().describe('A stable name, such as `NotFound`.'),
  detail: z.string().describe('One line for a person.'),
});

export const statusQuery = z.strictObject({
  sync: flag.describe('Read the inputs anew first. The answer is 503 until that is done.'),
});

export const poolSchema = z.object({
  name: z.string(),
  state: z.enum(POOL_STATES),
  renderer: z.enum(RENDERERS),
  payload: z
    .object({
      digest: z.string().describe('SHA-256 of the payload, in hex.'),
      bytes: z.int(),
      spec: z.enum(SPECS),
      renderedAt: time,
      warnings: z.array(z.string()),
    })
    .optional(),
  stage: z.string().optional().describe('What the render in progress is doing.'),
  stages: z
    .array(
      z.object({
        name: z.string(),
        detail: z.string().optional(),
        startedAt: time,
        endedAt: time.optional(),
      }),
    )
    .optional()
    .describe('The stages of the render in progress, or else of the last one.'),
  failure: z
    .object({
      code: z.enum(FAILURE_CODES),
      stage: z.string(),
      message: z.string(),
      advice: z.string().describe('What to do about it.'),
      retryAt: time.optional().describe('Absent if the replica that renders did not reply.'),
    })
    .optional(),
  nodesWaiting: z.int().describe('Nodes that were told to wait within the last 30 s.'),
  inventoryProblems: z
    .array(z.string())
    .optional()
    .describe('With `sync`: what is wrong with the inventory, or with the rows of this pool.'),
  ...revisionStatusSchema.partial().shape,
  partial,
});
export type PoolView = z.output<typeof poolSchema>;

export const poolListSchema = z.object({
  pools: z.array(poolSchema),
  inventoryProblems: z
    .array(z.string())
    .optional()
    .describe("Why the inventory's latest edit, or a row of it, is not in force."),
  partial,
});
export type PoolList = z.output<typeof poolListSchema>;

const tokenSchema = z.object({
  id: z.string(),
  pool: z
    .string()
    .optional()
    .describe('Only in the list of all tokens, and absent if a machine has no pool.'),
  machine: z.string().optional().describe('The machine that a node token follows.'),
  kind: z.enum(['current', 'previous', 'node']),
  state: z.enum(['live', 'expired', 'revoked', 'spent']),
  issuedAt: time.optional(),
  expiresAt: time.optional().describe('When it ends, or ended.'),
  maxUses: z.int().optional(),
  uses: z.int().optional().describe('Counted only when `maxUses` is set.'),
  hostname: z.string().optional(),
  hasConfig: z.boolean().optional(),
  lastUsedAt: time
    .optional()
    .describe('It outlasts a restart, except in a HyperShift pool without check-in.'),
  lastUsedFrom: z.string().optional(),
});
export type TokenView = z.output<typeof tokenSchema>;

export const tokenListSchema = z.object({ tokens: z.array(tokenSchema), partial });
export type TokenList = z.output<typeof tokenListSchema>;

export const tokenListQuery = z.strictObject({
  all: flag.describe('Also list the tokens that have ended, while they are remembered.'),
});

export const userDataSchema = z.looseObject({}).describe('An Ignition config that points here.');

export const userDataQuery = z.strictObject({
  compress: flag.describe('Have the node fetch the payload as gzip.'),
  httpProxy: proxyUrl.optional().describe("The node's proxy for HTTP."),
  httpsProxy: proxyUrl.optional().describe("The node's proxy for HTTPS."),
  noProxy: z.string().optional().describe('Hosts to reach without the proxy, joined by commas.'),
});
export type UserDataQuery = z.output<typeof userDataQuery>;

export const mintedSchema = z.object({
  id: z.string(),
  token: z.string(),
  userData: userDataSchema,
});
export type MintedView = z.output<typeof mintedSchema>;

export const rotateBody = z.strictObject({
  graceSeconds: seconds
    .min(0)
    .default(DEFAULT_GRACE_MS / 1000)
    .describe('How long the replaced token keeps working. 0 ends it now.'),
});

export const nodeTokenBody = z.strictObject({
  ttlSeconds: seconds.min(1).optional().describe('The lifetime of the token.'),
  maxUses: z.int().min(1).optional().describe('How many times it fetches the payload.'),
  hostname: z.string().optional().describe('Written to /etc/hostname.'),
  config: z
    .union([z.looseObject({}), z.string()], { error: 'must be an object or its text' })
    .optional()
    .describe("An Ignition config to merge over the pool's payload."),
  candidate: z.boolean().optional().describe("Gives the token the pool's candidate."),
});

/** What the node history says of a node's or a machine's latest fetch. */
export const fetchFields = {
  revision: z.int().optional().describe('The revision that it fetched.'),
  fetchedAt: time.optional(),
  dueAt: time.optional().describe('When it becomes overdue. Absent if no check-in is expected.'),
  bootedAt: time.optional().describe('When it checked in.'),
};

const trouble = z
  .enum(TROUBLES)
  .describe('A `gone` node waited and has stopped asking. A `stray` was refused and is no node.');

const nodeSchema = z.object({
  address: z.string(),
  userAgent: z.string().describe('Empty if the client never got as far as a request.'),
  ignitionVersion: z.string().optional(),
  pool: z.string().optional(),
  tokenId: z.string().optional(),
  outcome: z.enum(OUTCOMES),
  trouble: trouble.optional(),
  reason: z.enum(REASONS).optional(),
  detail: z.string().optional(),
  advice: z.string().optional().describe('What to do about it.'),
  attempts: z.int().describe('Requests that have ended; one that is held is not yet counted.'),
  firstSeen: time,
  lastSeen: time,
  since: time.describe('Since when the node has had this outcome without a break.'),
  hostname: z.string().optional().describe("The machine's name, or a node token's host name."),
  machine: z.string().optional(),
  state: z.enum(FETCH_STATES).optional().describe('Present if the node history has a fetch.'),
  fetchId: z.string().optional().describe('Tells apart nodes with one address and token.'),
  digest: z.string().optional().describe('Of the payload that it fetched.'),
  ...fetchFields,
});
export type NodeView = z.output<typeof nodeSchema>;

export const nodeListSchema = z.object({
  nodes: z.array(nodeSchema).describe('Nodes in trouble come first, then the most recent.'),
  total: z.int().describe('How many match, whatever the limit.'),
  groups: z
    .array(
      z.object({
        trouble,
        reason: z.enum(REASONS).optional(),
        count: z.int(),
        recent: z.int().describe('How many of them were seen in the last 15 minutes.'),
        machines: z.int().describe('How many of them have fetched as a machine.'),
      }),
    )
    .describe('Counts the matching nodes that are in trouble, whatever the limit.'),
  startedAt: time.describe('When this replica started. Only served nodes outlast a restart.'),
  recordedSince: time
    .optional()
    .describe(
      'Served nodes are known since then. Absent if a pool asked for is a HyperShift pool without check-in.',
    ),
  partial,
});
export type NodeList = z.output<typeof nodeListSchema>;

export const nodeListQuery = z.strictObject({
  pool: z.string().optional(),
  outcome: z.enum(OUTCOMES).optional(),
  state: z.enum(FETCH_STATES).optional(),
  limit: z.coerce.number().int().min(1).optional(),
  perGroup: z.coerce
    .number()
    .int()
    .min(1)
    .optional()
    .describe('List only nodes in trouble, and at most this many of each group.'),
});

export const trafficSchema = z.object({
  bucketSeconds: z.int(),
  buckets: z
    .array(z.object({ startedAt: time, served: z.int(), waiting: z.int(), refused: z.int() }))
    .describe('Oldest first. A failed TLS handshake counts as refused.'),
  partial,
});
export type TrafficView = z.output<typeof trafficSchema>;
