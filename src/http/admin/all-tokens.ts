import { compareText } from '../../base/compare.ts';
import { PilotlightError } from '../../base/errors.ts';
import type { TokenBinding } from '../../pools/pool-index.ts';
import type { MachineToken } from '../../pools/token-records.ts';
import { revokeNodeToken } from '../../tokens/node-token.ts';
import { tokenId } from '../../tokens/token.ts';
import { type Route, route, type Visible } from './route.ts';
import { tokenListQuery, tokenListSchema } from './schemas.ts';
import { listTokens, revokeBinding, type TokenRouteOptions } from './tokens.ts';
import { unboundTokenView } from './views.ts';

/** The token routes that need no pool, for whoever has found a token and knows no more. */
export function allTokenRoutes(options: TokenRouteOptions): Route[] {
  const { store, tokens } = options;
  const { index } = store;

  function allBindings(visible: Visible): TokenBinding[] {
    const pools = index
      .pools()
      .filter(({ name }) => visible.hasPool(name))
      .sort((a, b) => compareText(a.name, b.name));
    return pools.flatMap((pool) => index.bindingsOf(pool));
  }

  /** These are the tokens of machines that are not in the inventory, or whose pool is gone. */
  function unboundTokens(visible: Visible): MachineToken[] {
    return index.machines
      .tokens()
      .filter(({ digest }) => index.bindings(digest).length === 0)
      .filter(({ machine }) => visible.hasPool(index.machines.get(machine)?.pool));
  }

  return [
    route({
      action: 'listAllTokens',
      summary: 'List the tokens of all pools and machines, without their secrets',
      method: 'GET',
      path: '/tokens',
      access: 'read',
      filtered: true,
      query: tokenListQuery,
      status: 200,
      answer: tokenListSchema,
      async handle(call) {
        const { query } = call;
        const visible = await call.visible();
        const list = await listTokens(allBindings(visible), query, options);
        const unbound = unboundTokens(visible).map(unboundTokenView);
        const listed = unbound.filter(({ state }) => query.all || state === 'live');
        return { ...list, tokens: [...list.tokens, ...listed] };
      },
    }),
    route({
      action: 'revokeAnyToken',
      summary: 'End a token now, in whichever pools have it',
      method: 'DELETE',
      path: '/tokens/:id',
      access: 'manage',
      filtered: true,
      status: 204,
      async handle(call) {
        const visible = await call.visible();
        const hasId = ({ digest }: { digest: string }): boolean => tokenId(digest) === call.id;
        if (!allBindings(visible).some(hasId)) await tokens.machines.sync();
        const [bindings, unbound] = [
          allBindings(visible).filter(hasId),
          unboundTokens(visible).find(hasId),
        ];
        // The message does not repeat the id, since someone may have given the token itself.
        if (bindings.length === 0 && !unbound) {
          throw new PilotlightError('NotFound', 'there is no token with that id');
        }
        for (const binding of bindings) await revokeBinding(binding, call, tokens);
        if (!unbound) return;
        call.noteToken(call.id);
        call.noteMachine({ name: unbound.machine });
        await tokens.updateOwn(unbound.digest, (token) => revokeNodeToken(token, Date.now()));
      },
    }),
  ];
}
