import { readFile } from 'node:fs/promises';
import { digestOf } from '../../base/digest.ts';
import { formatDuration } from '../../base/duration.ts';
import { PilotlightError } from '../../base/errors.ts';
import { causeOf } from '../../base/system-errors.ts';
import type { MintedView, TokenList } from '../../http/admin/schemas.ts';
import { decodeText } from '../../ignition/text.ts';
import type { Values } from '../../settings/flags.ts';
import { tokenId } from '../../tokens/token.ts';
import type { NODE_TOKEN_FLAGS } from '../flags.ts';
import { type ApiCall, callApi, type ClientSettings } from '../api/client.ts';
import { print, printJson, printTable, relative, remark, warnIfPartial } from '../output.ts';
import { userDataCall, type UserDataSettings, userDataText } from './user-data.ts';

const TOKEN_ID = /^[\da-f]{12}$/;

export async function listTokens(
  settings: ClientSettings & { json: boolean; all: boolean },
  pool: string,
): Promise<number> {
  const query = { all: settings.all };
  const list = await callApi<TokenList>(settings, { path: ['pools', pool, 'tokens'], query });
  if (settings.json) {
    printJson(list);
    return 0;
  }
  warnIfPartial(list);
  printTable(list.tokens, {
    ID: (token) => token.id,
    KIND: (token) => token.kind,
    STATE: (token) => token.state,
    ISSUED: (token) => relative(token.issuedAt),
    ENDS: (token) => relative(token.expiresAt),
    USES: ({ uses = 0, maxUses }) => maxUses && `${uses}/${maxUses}`,
    HOSTNAME: (token) => token.hostname,
    'LAST USED': (token) => relative(token.lastUsedAt),
    FROM: (token) => token.lastUsedFrom,
  });
  return 0;
}

export async function createToken(
  settings: UserDataSettings & Values<typeof NODE_TOKEN_FLAGS>,
  pool: string,
): Promise<number> {
  const { ttl, maxUses, hostname, config } = settings;
  const body = {
    ttlSeconds: ttl && Math.ceil(ttl / 1000),
    maxUses,
    hostname,
    config: config && (await readConfig(config)),
  };
  const names = { ttlSeconds: '--ttl', maxUses: '--max-uses', hostname: '--hostname', config };
  const minted = await mint(settings, { path: ['pools', pool, 'tokens'], body, names });
  remark(`Created node token ${minted.id}. It is shown only this once.`);
  printMinted(minted, settings, (ttl ?? maxUses) !== undefined);
  return 0;
}

export async function rotateToken(
  settings: UserDataSettings & { grace: number },
  pool: string,
): Promise<number> {
  const { grace } = settings;
  const body = { graceSeconds: Math.ceil(grace / 1000) };
  const path = ['pools', pool, 'tokens', 'rotate'];
  const minted = await mint(settings, { path, body, names: { graceSeconds: '--grace' } });
  const old = grace > 0 ? `works for another ${formatDuration(grace)}` : 'has ended';
  remark(`The token of pool ${pool} is now ${minted.id}. The replaced one ${old}.`);
  printMinted(minted, settings);
  return 0;
}

/** Whoever finds a leaked token has the token and not its id, so either will do. */
export async function revokeToken(
  settings: ClientSettings & { json: boolean },
  pool: string,
  idOrToken: string,
): Promise<number> {
  const id = TOKEN_ID.test(idOrToken) ? idOrToken : tokenId(digestOf(idOrToken));
  await callApi(settings, { method: 'DELETE', path: ['pools', pool, 'tokens', id] });
  if (settings.json) printJson({ id });
  else print(`Token ${id} is revoked.`);
  return 0;
}

function mint(settings: UserDataSettings, call: ApiCall): Promise<MintedView> {
  return callApi(settings, userDataCall(settings, { ...call, method: 'POST' }));
}

function printMinted(minted: MintedView, settings: UserDataSettings, limited = false): void {
  const text = userDataText(minted.userData, settings, limited);
  if (!settings.json) print(text);
  else printJson({ ...minted, kernelArgument: settings.format === 'karg' ? text : undefined });
}

async function readConfig(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--config: ${file}: ${causeOf(error)}`);
  });
  const text = decodeText(bytes);
  if (text === undefined) throw new PilotlightError('BadSetting', `--config: ${file} is not text`);
  return text;
}
