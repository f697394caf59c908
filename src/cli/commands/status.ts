import { setTimeout as sleep } from 'node:timers/promises';
import { formatSize } from '../../base/size.ts';
import type { PoolList, PoolView } from '../../http/admin/schemas.ts';
import { toggle } from '../../settings/values.ts';
import { POOL_MISSING_ADVICE } from '../../telemetry/advice.ts';
import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import {
  JSON_FLAG,
  print,
  printJson,
  printStderr,
  printTable,
  relativeTime,
  warnIfPartial,
} from '../output.ts';
import { type ReadStatus, syncedReader } from '../synced-status.ts';
import { hasHistory, revisionCell, revisionNotes } from '../revision-notes.ts';

const POLL_MS = 250;
const WAITING_ADVICE = 'Nodes wait although there is a payload. "pilotlight nodes" says why.';

export const command: CommandSpec = defineCommand({
  usage: 'status [pool]',
  summary: 'Show the state of the pools',
  examples: ['worker --wait', '--state-dir /var/lib/pilotlight'],
  flags: {
    wait: toggle(
      'Wait until the inputs as they are now are ready; exit 1 if they need fixing first',
    ),
    ...JSON_FLAG,
    ...CLIENT_FLAGS,
  },
  async run(settings, name?: string) {
    const read: ReadStatus = async (sync) => {
      const query = { sync };
      if (name === undefined) return callApi<PoolList>(settings, { path: ['pools'], query });
      const pool = await callApi<PoolView>(settings, { path: ['pools', name], query });
      return { pools: [pool], inventoryProblems: pool.inventoryProblems, partial: pool.partial };
    };
    const list = settings.wait ? await untilSettled(read) : await read();

    if (settings.json) printJson(name === undefined ? list : list.pools[0]);
    else printPools(list);
    const isReady = list.pools.every(({ state }) => state === 'ready') && !list.inventoryProblems;
    return settings.wait && !isReady ? 1 : 0;
  },
});

/**
 * Reports each change until every pool is ready, or has a problem that a retry cannot fix. Only a
 * synced answer ends the wait, since any other may come from a replica that lags.
 */
async function untilSettled(read: ReadStatus): Promise<PoolList> {
  const readSynced = syncedReader(read);
  const shown = new Map<string, string>();
  const settles = (list: PoolList): boolean => {
    for (const pool of list.pools) {
      const line = progressLine(pool);
      if (line !== shown.get(pool.name)) printStderr(line);
      shown.set(pool.name, line);
    }
    return list.pools.every(isSettled);
  };
  for (;;) {
    const list = await readSynced();
    if (settles(list)) return list;
    do await sleep(POLL_MS);
    while (!settles(await read()));
  }
}

function isSettled({ state, stage, failure }: PoolView): boolean {
  return state === 'ready' || state === 'missing' || (!stage && failure?.code === 'InvalidConfig');
}

function progressLine({ name, state, stage, stages, failure }: PoolView): string {
  const detail = stages?.at(-1)?.detail;
  if (stage) return `${name}: ${state}, ${stage}${detail ? ` (${detail})` : ''}`;
  return `${name}: ${state}${failure ? `, ${failure.code}: ${failure.message}` : ''}`;
}

function printPools(list: PoolList): void {
  warnIfPartial(list);
  if (list.pools.length === 0) {
    print('There are no pools. With --pools, each subfolder of that folder is one.');
    return;
  }
  printTable(list.pools, {
    POOL: (pool) => pool.name,
    STATE: (pool) => pool.state,
    ...(list.pools.some(hasHistory) && { REVISION: revisionCell }),
    RENDERER: (pool) => pool.renderer,
    STAGE: (pool) => pool.stage,
    SPEC: ({ payload }) => payload?.spec,
    SIZE: ({ payload }) => payload && formatSize(payload.bytes),
    RENDERED: ({ payload }) => relativeTime(payload?.renderedAt),
    WAITING: (pool) => pool.nodesWaiting,
    FAILURE: ({ failure }) => failure?.code,
    RETRY: ({ failure }) => relativeTime(failure?.retryAt),
  });
  for (const pool of list.pools) {
    const { name, failure, payload } = pool;
    const notes = [...revisionNotes(name, pool), ...(payload?.warnings ?? [])].map(
      (note) => `  ${note}`,
    );
    if (failure) notes.unshift(`  ${failure.code} in stage ${failure.stage}: ${failure.message}`);
    if (notes.length > 0) print('', `${name}:`, ...notes);
  }
  if (list.inventoryProblems) {
    print('', 'The inventory needs fixing:');
    print(...list.inventoryProblems.map((line) => `  ${line}`));
  }
  const advice = list.pools.flatMap(({ state, failure, payload, nodesWaiting }) => {
    if (state === 'missing') return [`  missing: ${POOL_MISSING_ADVICE}`];
    return [
      ...(failure ? [`  ${failure.code}: ${failure.advice}`] : []),
      ...(payload && nodesWaiting > 0 ? [`  waiting: ${WAITING_ADVICE}`] : []),
    ];
  });
  if (advice.length > 0) print('', 'What to do:', ...new Set(advice));
}
