import { hasCode, PilotlightError } from '../../base/errors.ts';
import { waitBriefly } from '../../base/wait.ts';
import type { ConfigFile } from '../../ignition/folder.ts';
import { summarizeProblems } from '../../machines/checks.ts';
import type { MachineService } from '../../machines/service.ts';
import { findPool } from '../../pools/find-pool.ts';
import type { Machine } from '../../pools/machine.ts';
import type { Pool } from '../../pools/pool.ts';
import { publishModeOf } from '../../pools/publish-mode.ts';
import { readPayload } from '../../pools/read-payload.ts';
import type { Store } from '../../pools/store.ts';
import { candidateOf, type Revision, type RevisionRecord } from '../../revisions/record.ts';
import * as rules from '../../revisions/rules.ts';
import type { RevisionService } from '../../revisions/service.ts';
import * as schemas from './revision-schemas.ts';
import { type Call, route, type Route } from './route.ts';
import { iso } from './views.ts';
import { findMachine } from './visible-inventory.ts';

export interface RevisionRouteOptions {
  store: Pick<Store, 'index' | 'sync' | 'payloads' | 'blobs'>;
  revisions: RevisionService;
  machines: MachineService;
}

export function revisionRoutes(options: RevisionRouteOptions): Route[] {
  const { store, revisions, machines } = options;
  const changing = { access: 'manage', status: 200, answer: schemas.revisionStatusSchema } as const;

  return [
    route({
      action: 'listRevisions',
      summary: "List a pool's kept revisions",
      method: 'GET',
      path: '/pools/:pool/revisions',
      access: 'read',
      status: 200,
      answer: schemas.revisionListSchema,
      async handle({ pool }) {
        const record = revisions.recordOf(await findPool(store, pool));
        return { revisions: record?.revisions.map((one) => revisionView(one, record)) ?? [] };
      },
    }),
    route({
      ...changing,
      action: 'tryRevision',
      summary: 'Give the candidate to some machines',
      method: 'POST',
      path: '/pools/:pool/try',
      body: schemas.tryBody,
      async handle(call) {
        await store.sync();
        const pool = await findPool(store, call.pool);
        const visible = await call.visible();
        const chosen: Machine[] = [];
        for (const name of new Set(call.body.machines)) {
          const machine = await findMachine(machines, name, visible);
          if (machine.pool !== pool.name) {
            const why = `machine ${name} is in pool ${machine.pool}, not ${pool.name}`;
            throw new PilotlightError('BadRequest', why);
          }
          chosen.push(machine);
        }
        const since = Date.now();
        const canaries = chosen.map(({ name: id }) => ({ kind: 'machine', id, since }) as const);
        const after = await revisions.update(pool, (record) =>
          rules.tryCandidate(record, canaries, call.body),
        );
        call.noteRevision(
          after.latest,
          chosen.map(({ name }) => name),
        );
        await warnOfUnsuited(call, pool, rules.requireCandidate(after), chosen, options);
        return revisions.status(pool);
      },
    }),
    route({
      ...changing,
      action: 'promoteRevision',
      summary: 'Give the candidate to every node, and end any pin',
      method: 'POST',
      path: '/pools/:pool/promote',
      body: schemas.promoteBody,
      handle: (call) =>
        changeServing(call, (record) => rules.promote(record, call.body.revision), options),
    }),
    route({
      ...changing,
      action: 'rollBackRevision',
      summary: 'Serve an earlier revision, and pin it',
      method: 'POST',
      path: '/pools/:pool/rollback',
      body: schemas.rollbackBody,
      handle: (call) =>
        changeServing(call, (record) => rules.rollBack(record, call.body.revision), options),
    }),
    route({
      ...changing,
      action: 'unpinRevision',
      summary: "Follow the pool's inputs again",
      method: 'DELETE',
      path: '/pools/:pool/pin',
      handle: (call) =>
        changeServing(call, (record, pool) => rules.unpin(record, publishModeOf(pool)), options),
    }),
  ];
}

/** Applies a rule that may change what serves, and gives the leader a moment to publish that. */
async function changeServing(
  call: Call<unknown, unknown>,
  rule: (record: RevisionRecord, pool: Pool) => RevisionRecord,
  options: RevisionRouteOptions,
): Promise<schemas.RevisionStatusView> {
  const { store, revisions } = options;
  await store.sync();
  const pool = await findPool(store, call.pool);
  const before = revisions.requireRecord(pool);
  const preview = rule(before, pool);
  if (preview.serving !== before.serving) {
    await readRevision(pool, rules.requireRevision(preview, preview.serving), options);
  }
  const after = await revisions.update(pool, (record) => rule(record, pool));
  call.noteRevision(after.serving);

  const current = (): Pool => store.index.pool(pool.name) ?? pool;
  const isPublished = (): boolean =>
    revisions.status(current()).revision === revisions.recordOf(current())?.serving;
  await waitBriefly(isPublished);
  if (!isPublished()) {
    call.warn(
      `the change is stored, and revision ${after.serving} serves once the leader acts on it`,
    );
  }
  // A row that was waiting for this revision is put in force now, and needs no warning.
  await options.machines.settled();
  const serving = rules.requireRevision(after, after.serving);
  await warnOfUnsuited(call, current(), serving, store.index.machines.ofPool(pool.name), options);
  return revisions.status(current());
}

/** Reads all that a revision holds. Rejects with `Conflict` if any of it is lost. */
export async function readRevision(
  pool: Pool,
  { number, render }: Revision,
  { store, machines }: RevisionRouteOptions,
): Promise<{ payload: Buffer; templates: ConfigFile[] }> {
  try {
    const { files: templates } = await machines.templates.get(pool, render);
    return { payload: await readPayload(store, render.digest), templates };
  } catch (error) {
    if (!hasCode(error, 'PayloadLost')) throw error;
    throw new PilotlightError('Conflict', `revision ${number} is lost: ${error.message}`);
  }
}

/** The change is stored by now, so a check that cannot be made must not fail the call. */
async function warnOfUnsuited(
  { warn }: Call<unknown, unknown>,
  pool: Pool,
  { number, render }: Revision,
  rows: readonly Machine[],
  { machines }: RevisionRouteOptions,
): Promise<void> {
  const problems = await machines.checks.problems(pool, render, rows).catch(() => undefined);
  if (!problems?.size) return;
  warn(
    `revision ${number} cannot be served to ${summarizeProblems([...problems.values()], 'machine')}`,
  );
}

function revisionView(
  { number, render, hasServed }: Revision,
  record: RevisionRecord,
): schemas.RevisionView {
  const view = {
    number,
    digest: render.digest,
    bytes: render.bytes,
    renderedAt: iso(render.renderedAt),
  };
  if (number === record.serving) return { ...view, state: 'serving', pinned: record.pin && true };
  if (number === candidateOf(record)) return { ...view, state: 'candidate' };
  return { ...view, state: hasServed ? 'previous' : 'skipped' };
}
