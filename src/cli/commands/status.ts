import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolList, PoolView } from '../../http/admin/schemas.ts';
import { callApi, type ClientSettings } from '../api/client.ts';
import {
  formatSize,
  print,
  printJson,
  printTable,
  relative,
  remark,
  warnIfPartial,
} from '../output.ts';

const POLL_MS = 250;
const MISSING_ADVICE = 'Bring the folder back, or drop the pool with "pilotlight pool delete".';
const WAITING_ADVICE = 'Nodes wait although there is a payload. "pilotlight nodes" says why.';

type Settings = ClientSettings & { json: boolean; wait: boolean };

export async function status(settings: Settings, name?: string): Promise<number> {
  const read = async (): Promise<PoolList> => {
    if (name === undefined) return callApi<PoolList>(settings, { path: ['pools'] });
    const pool = await callApi<PoolView>(settings, { path: ['pools', name] });
    return { pools: [pool], partial: pool.partial };
  };
  const list = settings.wait ? await untilSettled(read) : await read();

  if (settings.json) printJson(name === undefined ? list : list.pools[0]);
  else printPools(list);
  return settings.wait && list.pools.some(({ state }) => state !== 'ready') ? 1 : 0;
}

/** Reports each change until every pool is ready, or is stuck on something that needs a person. */
async function untilSettled(read: () => Promise<PoolList>): Promise<PoolList> {
  const shown = new Map<string, string>();
  for (;;) {
    const list = await read();
    for (const pool of list.pools) {
      const line = progressLine(pool);
      if (line !== shown.get(pool.name)) remark(line);
      shown.set(pool.name, line);
    }
    if (list.pools.every(isSettled)) return list;
    await sleep(POLL_MS);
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
    print('There are no pools.');
    return;
  }
  printTable(list.pools, {
    POOL: (pool) => pool.name,
    STATE: (pool) => pool.state,
    RENDERER: (pool) => pool.renderer,
    STAGE: (pool) => pool.stage,
    SPEC: ({ payload }) => payload?.spec,
    SIZE: ({ payload }) => payload && formatSize(payload.bytes),
    RENDERED: ({ payload }) => relative(payload?.renderedAt),
    WAITING: (pool) => pool.nodesWaiting,
    FAILURE: ({ failure }) => failure?.code,
    RETRY: ({ failure }) => relative(failure?.retryAt),
  });
  for (const { name, failure, payload } of list.pools) {
    const notes = (payload?.warnings ?? []).map((warning) => `  ${warning}`);
    if (failure) notes.unshift(`  ${failure.code} in stage ${failure.stage}: ${failure.message}`);
    if (notes.length > 0) print('', `${name}:`, ...notes);
  }
  const advice = list.pools.flatMap(({ state, failure, payload, nodesWaiting }) => {
    if (state === 'missing') return [`  missing: ${MISSING_ADVICE}`];
    return [
      ...(failure ? [`  ${failure.code}: ${failure.advice}`] : []),
      ...(payload && nodesWaiting > 0 ? [`  waiting: ${WAITING_ADVICE}`] : []),
    ];
  });
  if (advice.length > 0) print('', 'What to do:', ...new Set(advice));
}
