// What the commands that create a token share.
import type { MintedView } from '../../http/admin/schemas.ts';
import type { Flags, Values } from '../../settings/flags.ts';
import { count, duration } from '../../settings/values.ts';
import { type ApiCall, callApi } from '../api/client.ts';
import { print, printJson } from '../output.ts';
import { type Advice, userDataCall, type UserDataSettings, userDataText } from './user-data.ts';

export const LIMIT_FLAGS = {
  ttl: {
    value: 'DURATION',
    help: 'How long the token works, such as 90s or 1h30m; by default until it is revoked',
    parse: duration({ minMs: 1000 }),
  },
  maxUses: {
    value: 'N',
    help: 'How many times the token may fetch the payload; by default unlimited',
    parse: count(),
  },
} satisfies Flags;

export function limitsOf({
  ttl,
  maxUses,
}: Values<typeof LIMIT_FLAGS>): Required<Pick<ApiCall, 'body' | 'names'>> {
  return {
    body: { ttlSeconds: ttl && Math.ceil(ttl / 1000), maxUses },
    names: { ttlSeconds: '--ttl', maxUses: '--max-uses' },
  };
}

export function mint(settings: UserDataSettings, call: ApiCall): Promise<MintedView> {
  return callApi(settings, userDataCall(settings, { ...call, method: 'POST' }));
}

export function printMinted(minted: MintedView, settings: UserDataSettings, advice?: Advice): void {
  const output = userDataText(minted.userData, settings, advice);
  if (!settings.json) print(output);
  else printJson({ ...minted, kernelArgument: settings.format === 'karg' ? output : undefined });
}
