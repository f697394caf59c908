import { PilotlightError } from '../../base/errors.ts';
import {
  addsOnlyHostname,
  ANY_HOST,
  hasOwnContent,
  type PayloadCache,
} from '../../delivery/cache.ts';
import { type ConfigEngine, errorLine, warningLines } from '../../ignition/engine.ts';
import { userData } from '../../ignition/user-data.ts';
import type { Gather } from '../../nodes/observations.ts';
import type { Pool } from '../../pools/pool.ts';
import type { Store } from '../../pools/store.ts';
import {
  bindingsOf,
  createNodeToken,
  currentToken,
  findToken,
  freshPool,
  type Minted,
  type NodeTokenOptions,
  reread,
  revokeToken,
  rotateToken,
} from '../../tokens/service.ts';
import { tokenId } from '../../tokens/token.ts';
import { type Call, type Route, route } from './route.ts';
import * as schemas from './schemas.ts';
import { tokenView } from './views.ts';

/** How nodes reach this server just now, and what is wrong with that. */
export interface Endpoint {
  url: string;
  ca: string | undefined;
  warnings: string[];
}

export interface TokenRouteOptions {
  store: Store;
  cache: PayloadCache;
  engine: ConfigEngine;
  gather: Gather;
  endpoint: () => Endpoint;
  onRotation: () => void;
}

export function tokenRoutes(options: TokenRouteOptions): Route[] {
  const { store, gather, endpoint, onRotation } = options;

  function reveal(minted: Minted, call: Call<schemas.UserDataQuery, unknown>): schemas.MintedView {
    const { url, ca, warnings } = endpoint();
    const { compress, noProxy, ...proxies } = call.query;
    const proxy = { ...proxies, noProxy: noProxy?.split(',').map((host) => host.trim()) };
    call.noteToken(minted.id);
    warnings.forEach(call.warn);
    return { ...minted, userData: { ...userData({ url, ca, compress, proxy, ...minted }) } };
  }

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
        // A node would not survive a token that another replica has just ended.
        if (!(await reread(store, call.pool))) {
          call.warn('the store cannot be read just now, so this token may have been replaced');
        }
        return reveal(currentToken(store, await freshPool(store, call.pool)), call).userData;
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
        const bindings = bindingsOf(store, await freshPool(store, pool));
        const { items, partial } = await gather('lastUses', pool);
        const latest = new Map(items.sort((a, b) => a.at - b.at).map((use) => [use.tokenId, use]));
        const tokens = bindings
          .map((binding) => tokenView(binding, latest.get(tokenId(binding.digest))))
          .filter(({ state }) => query.all || state === 'live');
        return { tokens, partial };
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
        const minted = await rotateToken(store, call.pool, call.body.graceSeconds * 1000);
        onRotation();
        return reveal(minted, call);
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
        const { ttlSeconds, config, ...rest } = call.body;
        const wish = {
          ...rest,
          ttlMs: ttlSeconds && ttlSeconds * 1000,
          config: typeof config === 'object' ? configText(config) : config,
        };
        const pool = await freshPool(store, call.pool);
        (await vet(wish, pool, options)).forEach(call.warn);
        return reveal(await createNodeToken(store, pool, wish), call);
      },
    }),
    route({
      action: 'revokeToken',
      summary: 'End a token now; the current one is replaced in the same step',
      method: 'DELETE',
      path: '/pools/:pool/tokens/:id',
      access: 'manage',
      status: 204,
      async handle({ pool, id, noteToken, warn }) {
        const binding = await findToken(store, pool, id);
        noteToken(id);
        const successor = await revokeToken(store, binding);
        if (successor === undefined) return;
        onRotation();
        warn(`that was the current token, and ${successor} replaces it; hand out new user data`);
      },
    }),
  ];
}

function configText(config: object): string {
  try {
    return JSON.stringify(config);
  } catch {
    throw new PilotlightError('BadRequest', 'config: is nested too deep');
  }
}

/** Refuses a node token that could not boot its node, and gives warnings about one that could. */
async function vet(
  { hostname, config, maxUses }: NodeTokenOptions,
  { render }: Pool,
  { cache, engine }: TokenRouteOptions,
): Promise<string[]> {
  let hasKernelArguments = render?.hasKernelArguments;
  let warnings: string[] = [];
  const isPlain = render && addsOnlyHostname({ hostname, config });
  const fits = isPlain && 'bytes' in (await cache.get(render, { node: ANY_HOST }));
  if (!fits && hasOwnContent({ hostname, config })) {
    const base = render && (await cache.get(render));
    const bytes = base && 'bytes' in base ? base.bytes : undefined;
    const { summary, findings } = await engine.overlayPayload(bytes, { hostname, config });
    if (!summary) {
      const field = config === undefined ? 'hostname' : 'config';
      const named = findings.map((finding) => ({ ...finding, file: finding.file ?? field }));
      throw new PilotlightError('BadRequest', errorLine(named));
    }
    hasKernelArguments = summary.hasKernelArguments;
    warnings = warningLines(findings);
  }
  if (maxUses === 1 && hasKernelArguments) {
    throw new PilotlightError(
      'BadRequest',
      'maxUses: 1 is too few, because a config with kernelArguments makes the host reboot and fetch again; allow 2',
    );
  }
  return warnings;
}
