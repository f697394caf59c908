import { PilotlightError } from '../../base/errors.ts';
import type { PayloadCache } from '../../delivery/cache.ts';
import { hasOwnContent } from '../../delivery/variants.ts';
import { type ConfigEngine, errorLine, TaskContext, warningLines } from '../../ignition/engine.ts';
import { userData } from '../../ignition/user-data.ts';
import { USES_OF_ONE_NODE } from '../../nodes/fetches.ts';
import type { NodeHistory } from '../../nodes/history.ts';
import type { Gather } from '../../nodes/observations.ts';
import { checkInOf } from '../../pools/check-in.ts';
import { findPool } from '../../pools/find-pool.ts';
import type { TokenBinding } from '../../pools/pool-index.ts';
import { type Render, servedRender } from '../../pools/pool.ts';
import type { Store } from '../../pools/store.ts';
import type { RevisionService } from '../../revisions/service.ts';
import type { NodeTokenOptions, TokenService } from '../../tokens/service.ts';
import { type MintedToken, tokenId } from '../../tokens/token.ts';
import { createCandidateToken } from './candidate-token.ts';
import { type Call, type Route, route } from './route.ts';
import * as schemas from './schemas.ts';
import { tokenView } from './views.ts';

/** The URL and CA with which nodes reach this server, and any warnings about them. */
export interface Endpoint {
  url: string;
  ca: string | undefined;
  warnings: string[];
}

export interface TokenRouteOptions {
  store: Pick<Store, 'index' | 'sync'>;
  tokens: TokenService;
  cache: PayloadCache;
  engine: ConfigEngine;
  gather: Gather;
  revisions: RevisionService;
  history: NodeHistory;
  endpoint: () => Endpoint;
}

export function tokenRoutes(options: TokenRouteOptions): Route[] {
  const { store, tokens, endpoint } = options;

  return [
    route({
      action: 'getUserData',
      summary: 'Give the pointer config, with the current token',
      method: 'GET',
      path: '/pools/:pool/user-data',
      access: 'manage',
      query: schemas.userDataQuery,
      status: 200,
      answer: schemas.userDataSchema,
      async handle(call) {
        // The pool is read again, since another replica may just have revoked the cached token.
        if (!(await tokens.refresh(call.pool))) {
          call.warn('the store cannot be read just now, so this token may have been replaced');
        }
        return withUserData(tokens.current(await findPool(store, call.pool)), call, endpoint())
          .userData;
      },
    }),
    route({
      action: 'listTokens',
      summary: "List a pool's tokens, without their secrets",
      method: 'GET',
      path: '/pools/:pool/tokens',
      access: 'read',
      query: schemas.tokenListQuery,
      status: 200,
      answer: schemas.tokenListSchema,
      async handle({ pool, query }) {
        const bindings = store.index.bindingsOf(await findPool(store, pool));
        return listTokens(bindings, { ...query, pool }, options);
      },
    }),
    route({
      action: 'rotateToken',
      summary: 'Replace the current token, leaving the old one a grace period',
      method: 'POST',
      path: '/pools/:pool/tokens/rotate',
      access: 'manage',
      query: schemas.userDataQuery,
      body: schemas.rotateBody,
      status: 200,
      answer: schemas.mintedSchema,
      async handle(call) {
        const { minted } = await tokens.rotate(call.pool, call.body.graceSeconds * 1000);
        return withUserData(minted, call, endpoint());
      },
    }),
    route({
      action: 'createToken',
      summary: 'Make a node token, which is shown only this once',
      method: 'POST',
      path: '/pools/:pool/tokens',
      access: 'manage',
      query: schemas.userDataQuery,
      body: schemas.nodeTokenBody,
      status: 201,
      answer: schemas.mintedSchema,
      async handle(call) {
        const { ttlSeconds, config, candidate, ...rest } = call.body;
        const requested = {
          ...rest,
          ttlMs: ttlSeconds && ttlSeconds * 1000,
          config: typeof config === 'object' ? configText(config) : config,
        };
        const pool = await findPool(store, call.pool);
        if (checkInOf(pool) && (rest.maxUses ?? 0) > USES_OF_ONE_NODE) {
          call.warn(
            'the first check-in ends this token, whatever uses are left; make one for each node',
          );
        }
        const create = async (render: Render | undefined): Promise<MintedToken> => {
          (await validateNodeToken(pool.name, requested, render, options)).forEach(call.warn);
          return tokens.createNodeToken(pool, requested);
        };
        const minted = candidate
          ? await createCandidateToken(call, create, options)
          : await create(servedRender(pool));
        return withUserData(minted, call, endpoint());
      },
    }),
    route({
      action: 'revokeToken',
      summary: 'End a token now; the current one is replaced in the same step',
      method: 'DELETE',
      path: '/pools/:pool/tokens/:id',
      access: 'manage',
      status: 204,
      async handle(call) {
        await revokeBinding(await tokens.find(call.pool, call.id), call, tokens);
      },
    }),
  ];
}

export function withUserData(
  minted: MintedToken,
  call: Call<schemas.UserDataQuery, unknown>,
  { url, ca, warnings }: Endpoint,
): schemas.MintedView {
  const { compress, noProxy, ...proxies } = call.query;
  const proxy = { ...proxies, noProxy: noProxy?.split(',').map((host) => host.trim()) };
  call.noteToken(minted.id);
  warnings.forEach(call.warn);
  return { ...minted, userData: { ...userData({ url, ca, compress, proxy, ...minted }) } };
}

export async function listTokens(
  bindings: TokenBinding[],
  { all, pool }: { all: boolean; pool?: string },
  { gather, history }: TokenRouteOptions,
): Promise<schemas.TokenList> {
  const { items, partial } = await gather('lastUses', pool);
  const uses = [...history.lastUses(), ...items].sort((a, b) => a.at - b.at);
  const latest = new Map(uses.map((use) => [use.tokenId, use]));
  const listed = bindings
    .map((binding) => ({
      ...tokenView(binding, latest.get(tokenId(binding.digest))),
      pool: pool === undefined ? binding.pool.name : undefined,
    }))
    .filter(({ state }) => all || state === 'live');
  return { tokens: listed, partial };
}

export async function revokeBinding(
  binding: TokenBinding,
  { noteToken, noteMachine, warn }: Call<unknown, unknown>,
  tokens: TokenService,
): Promise<void> {
  noteToken(tokenId(binding.digest), binding.pool.name);
  if (binding.kind === 'node' && binding.machine) noteMachine(binding.machine);
  const successor = await tokens.revoke(binding);
  if (successor === undefined) return;
  warn(`that was the current token, and ${successor} replaces it; hand out new user data`);
}

function configText(config: object): string {
  try {
    return JSON.stringify(config);
  } catch {
    throw new PilotlightError('BadRequest', 'config: is nested too deep');
  }
}

/** Throws if a node could not boot with this token, and otherwise returns any warnings. */
async function validateNodeToken(
  poolName: string,
  { hostname, config, maxUses }: NodeTokenOptions,
  render: Render | undefined,
  { cache, engine }: TokenRouteOptions,
): Promise<string[]> {
  let hasKernelArguments = render?.hasKernelArguments;
  let warnings: string[] = [];
  const node = hasOwnContent({ hostname, config }) ? { hostname, config } : undefined;
  const body = node && render && (await cache.forNode(render, { node }));
  if (body && 'chunks' in body) {
    hasKernelArguments = body.hasKernelArguments;
    warnings = warningLines(body.findings);
  } else if (node) {
    // The full merge also works without a payload, and finds every error.
    const base = render && (await cache.get(render));
    const bytes = base && 'bytes' in base ? base.bytes : undefined;
    const context = new TaskContext(poolName);
    const { summary, findings } = await engine.overlayPayload(bytes, node, [], context);
    if (!summary) {
      const field = config === undefined ? 'hostname' : 'config';
      const named = findings.map((finding) => ({ ...finding, file: finding.file ?? field }));
      throw new PilotlightError('BadRequest', errorLine(named));
    }
    hasKernelArguments = summary.hasKernelArguments;
    warnings = warningLines(findings);
  }
  if (maxUses === 1 && hasKernelArguments) refuseSingleUse();
  return warnings;
}

export function refuseSingleUse(): never {
  throw new PilotlightError(
    'BadRequest',
    'maxUses: 1 is too few, because a config with kernelArguments makes the host reboot and fetch again; allow 2',
  );
}
