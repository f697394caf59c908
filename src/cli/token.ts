import { readFile } from 'node:fs/promises';
import type { MintedView, TokenList } from '../http/admin/schemas.ts';
import { decodeText } from '../ignition/text.ts';
import { formatDuration } from '../pools/duration.ts';
import { messageOf, PilotlightError } from '../pools/errors.ts';
import type { NODE_TOKEN_FLAGS } from './client-flags.ts';
import { callApi, type ClientSettings } from './client.ts';
import type { Values } from './flags.ts';
import { print, printJson, printTable, relative, remark, warnIfPartial } from './output.ts';
import { printUserData, userDataQuery, type UserDataSettings } from './user-data.ts';

type MintSettings = UserDataSettings & { json: boolean };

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
  settings: MintSettings & Values<typeof NODE_TOKEN_FLAGS>,
  pool: string,
): Promise<number> {
  const { ttl, maxUses, hostname, config } = settings;
  const body = {
    ttlSeconds: ttl && Math.ceil(ttl / 1000),
    maxUses,
    hostname,
    config: config && (await readConfig(config)),
  };
  const minted = await mint(settings, ['pools', pool, 'tokens'], body);
  remark(`Created node token ${minted.id}. It is shown only this once.`);
  if (settings.json) printJson(minted);
  else printUserData(minted.userData, settings, (ttl ?? maxUses) !== undefined);
  return 0;
}

export async function rotateToken(
  settings: MintSettings & { grace: number },
  pool: string,
): Promise<number> {
  const { grace } = settings;
  const body = { graceSeconds: Math.ceil(grace / 1000) };
  const minted = await mint(settings, ['pools', pool, 'tokens', 'rotate'], body);
  const old = grace > 0 ? `works for another ${formatDuration(grace)}` : 'has ended';
  remark(`The token of pool ${pool} is now ${minted.id}. The replaced one ${old}.`);
  if (settings.json) printJson(minted);
  else printUserData(minted.userData, settings);
  return 0;
}

export async function revokeToken(
  settings: ClientSettings,
  pool: string,
  id: string,
): Promise<number> {
  await callApi(settings, { method: 'DELETE', path: ['pools', pool, 'tokens', id] });
  print(`Token ${id} is revoked.`);
  return 0;
}

function mint(settings: MintSettings, path: string[], body: object): Promise<MintedView> {
  return callApi(settings, { method: 'POST', path, query: userDataQuery(settings), body });
}

async function readConfig(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--config: ${messageOf(error)}`);
  });
  const text = decodeText(bytes);
  if (text === undefined) throw new PilotlightError('BadSetting', `--config: ${file} is not text`);
  return text;
}
