import type { Fetch } from '../../delivery/fetch.ts';
import type { LastUse } from '../../nodes/observations.ts';
import type { TokenBinding } from '../../pools/pool-index.ts';
import { type Pool, type Render, servedRender } from '../../pools/pool.ts';
import { rendererOf } from '../../pools/source.ts';
import type { MachineToken } from '../../pools/token-records.ts';
import type { RenderProgress } from '../../render/controller.ts';
import { poolState } from '../../render/pool-state.ts';
import type { Plan } from '../../render/renderer.ts';
import { failureAdvice } from '../../telemetry/advice.ts';
import { bindingState } from '../../tokens/binding.ts';
import { nodeTokenState } from '../../tokens/node-token.ts';
import { tokenId } from '../../tokens/token.ts';
import type { NodeView, PoolView, TokenView } from './schemas.ts';

export function poolView(
  pool: Pool,
  plan: Plan | undefined,
  progress: RenderProgress | undefined,
  nodesWaiting: number,
  nodeWarnings: string[] = [],
  latest: Render | undefined = pool.render,
): PoolView {
  const { name, source } = pool;
  const render = servedRender(pool);
  // The leader's failure is newer than the stored one, and is there even if the store is down.
  const failure = [progress?.failure, pool.failure].find((one) => one && one.key === plan?.key);
  const running = progress?.stages.find(({ endedAt }) => endedAt === undefined);
  return {
    name,
    state: poolState({ ...pool, failure }, plan, latest),
    renderer: rendererOf(source),
    payload: render && {
      digest: render.digest,
      bytes: render.bytes,
      spec: render.spec,
      renderedAt: iso(render.renderedAt),
      warnings: [...nodeWarnings, ...render.warnings],
    },
    stage: running?.name ?? (progress?.queued ? 'queued' : undefined),
    stages: progress?.stages.map((stage) => ({
      name: stage.name,
      detail: stage.detail,
      startedAt: iso(stage.startedAt),
      endedAt: iso(stage.endedAt),
    })),
    failure: failure && {
      code: failure.code,
      stage: failure.stage,
      message: failure.message,
      advice: failureAdvice(failure, rendererOf(source)),
      retryAt: iso(progress?.retryAt),
    },
    nodesWaiting,
  };
}

export function tokenView(binding: TokenBinding, lastUse: LastUse | undefined): TokenView {
  const record = binding.kind === 'current' ? undefined : binding.token;
  const node = binding.kind === 'node' ? binding.token : undefined;
  const expiresAt = Math.min(
    ...[record?.expiresAt, node?.ended?.at, binding.pool.expiresAt].map((time) => time ?? Infinity),
  );
  return {
    id: tokenId(binding.digest),
    machine: binding.kind === 'node' ? binding.machine?.name : undefined,
    kind: binding.kind,
    state: bindingState(binding, Date.now()),
    issuedAt: iso((record ?? binding.pool.keyring.current)?.issuedAt),
    expiresAt: Number.isFinite(expiresAt) ? iso(expiresAt) : undefined,
    maxUses: node?.maxUses,
    uses: node?.maxUses === undefined ? undefined : node.uses,
    hostname: node?.hostname,
    hasConfig: node && node.config !== undefined,
    lastUsedAt: iso(lastUse?.at),
    lastUsedFrom: lastUse?.address,
  };
}

/** Describes the token of a machine that has no pool. */
export function unboundTokenView(token: MachineToken): TokenView {
  const { digest, machine, maxUses, uses } = token;
  return {
    id: tokenId(digest),
    machine,
    kind: 'node',
    state: nodeTokenState(token, Date.now()),
    issuedAt: iso(token.issuedAt),
    expiresAt: iso(token.ended?.at ?? token.expiresAt),
    maxUses,
    uses: maxUses && uses,
  };
}

export function fetchView(
  fetch: Fetch | undefined,
): Pick<NodeView, 'revision' | 'fetchedAt' | 'dueAt' | 'bootedAt'> {
  const { revision, fetchedAt, dueAt, bootedAt } = fetch ?? {};
  return { revision, fetchedAt: iso(fetchedAt), dueAt: iso(dueAt), bootedAt: iso(bootedAt) };
}

export function iso(time: number): string;
export function iso(time: number | undefined): string | undefined;
export function iso(time: number | undefined): string | undefined {
  return time === undefined ? undefined : new Date(time).toISOString();
}
