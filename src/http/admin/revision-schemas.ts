import * as z from 'zod';
import { PUBLISH_MODES } from '../../pools/source.ts';
import { CANARY_STATES } from '../../revisions/canaries.ts';

const number = z.int().min(1);

export const revisionStatusSchema = z.object({
  revision: number.optional().describe("The revision that the pool's nodes get."),
  candidate: number.optional().describe('The revision that waits to be promoted.'),
  pinned: z.boolean().describe('After a rollback, a change of the inputs does not serve.'),
  publish: z
    .enum(PUBLISH_MODES)
    .optional()
    .describe("Absent if the pool's settings are unreadable."),
  canaries: z
    .array(
      z.object({
        machine: z.string().optional(),
        tokenId: z.string().optional(),
        state: z.enum(CANARY_STATES).describe('`waiting` until it has fetched the candidate.'),
      }),
    )
    .optional()
    .describe('Those who try the candidate. One that is overdue holds it back.'),
});
export type RevisionStatusView = z.output<typeof revisionStatusSchema>;

const revisionSchema = z.object({
  number,
  digest: z.string().describe('SHA-256 of the payload. Revisions may differ in templates alone.'),
  bytes: z.int(),
  renderedAt: z.iso.datetime(),
  state: z
    .enum(['serving', 'candidate', 'previous', 'skipped'])
    .describe('A `previous` revision has served, and a `skipped` one never has.'),
  pinned: z.literal(true).optional(),
});
export type RevisionView = z.output<typeof revisionSchema>;

export const revisionListSchema = z.object({
  revisions: z.array(revisionSchema).describe('Newest first.'),
});
export type RevisionList = z.output<typeof revisionListSchema>;

export const tryBody = z
  .strictObject({
    machines: z.array(z.string()).describe('Machines of this pool.'),
    only: z.boolean().default(false).describe('Take the candidate from all other canaries.'),
  })
  .refine(({ machines, only }) => only || machines.length > 0, {
    path: ['machines'],
    error: 'must name a machine',
  });

export const promoteBody = z.strictObject({
  revision: number.optional().describe('Answers 409 if the candidate is another revision.'),
});

export const rollbackBody = z.strictObject({
  revision: number.optional().describe('By default, the revision that served before.'),
});
