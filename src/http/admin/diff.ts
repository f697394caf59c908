import * as z from 'zod';
import { PilotlightError } from '../../base/errors.ts';
import { sampleCheckInFor } from '../../check-in/unit.ts';
import { diffSchema } from '../../diff/schema.ts';
import { TaskContext } from '../../ignition/engine.ts';
import { findPool } from '../../pools/find-pool.ts';
import { pairToCompare } from '../../revisions/rules.ts';
import type { BackgroundTasks } from '../../threads/thread-pool.ts';
import { readRevision, type RevisionRouteOptions } from './revisions.ts';
import { type Route, route } from './route.ts';

const revision = z.coerce.number().int().min(1).optional();

const diffQuery = z.strictObject({
  from: revision.describe('By default, the revision that serves, or else the one before it.'),
  to: revision.describe('By default, the latest revision.'),
  contents: z
    .stringbool()
    .optional()
    .describe('Values and lines need `manage` access, and are given by default to whoever has it.'),
  showSecrets: z.stringbool().default(false).describe('Mask nothing in the contents.'),
});

const revisionDiffSchema = diffSchema.extend({
  from: z.int(),
  to: z.int(),
  contents: z.boolean().describe('Whether values and lines are included.'),
});
export type RevisionDiff = z.output<typeof revisionDiffSchema>;

export function diffRoute(options: RevisionRouteOptions & { tasks: BackgroundTasks }): Route {
  const { store, revisions, tasks } = options;
  return route({
    action: 'diffRevisions',
    summary: 'Show what changes on a node between two revisions, and for which machines',
    method: 'GET',
    path: '/pools/:pool/diff',
    access: 'read',
    query: diffQuery,
    status: 200,
    answer: revisionDiffSchema,
    async handle({ pool: name, query, useManageAccess, noteRevision }) {
      const contents = query.contents !== false && (await useManageAccess());
      if (!contents && (query.contents ?? query.showSecrets)) {
        throw new PilotlightError(
          'Forbidden',
          'the contents of a diff need manage access to pools',
        );
      }
      const pool = await findPool(store, name);
      const [from, to] = pairToCompare(revisions.requireRecord(pool), query.from, query.to);
      noteRevision(to.number);
      const machines = [...store.index.machines.ofPool(name)];
      const shown = query.showSecrets ? 'secrets' : 'masked';
      const diff = await tasks.diffRevisions(
        { ...(await readRevision(pool, from, options)), machines },
        {
          ...(await readRevision(pool, to, options)),
          machines,
          checkInConfig: sampleCheckInFor(pool),
        },
        contents ? shown : 'list',
        new TaskContext(name),
      );
      return { from: from.number, to: to.number, contents, ...diff };
    },
  });
}
