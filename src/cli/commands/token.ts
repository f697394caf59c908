import { readFile } from 'node:fs/promises';
import { digestOf } from '../../base/digest.ts';
import { formatDuration } from '../../base/duration.ts';
import { PilotlightError } from '../../base/errors.ts';
import { causeOf } from '../../base/system-errors.ts';
import type { MintedView, TokenList } from '../../http/admin/schemas.ts';
import { decodeText } from '../../ignition/text.ts';
import { count, duration, text, toggle } from '../../settings/values.ts';
import { tokenId } from '../../tokens/token.ts';
import { type ApiCall, callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandGroup, defineCommand } from '../command.ts';
import {
  JSON_FLAG,
  print,
  printJson,
  printStderr,
  printTable,
  relativeTime,
  warnIfPartial,
} from '../output.ts';
import { USER_DATA_FLAGS, userDataCall, type UserDataSettings, userDataText } from './user-data.ts';

const TOKEN_ID = /^[\da-f]{12}$/;

const list = defineCommand({
  usage: 'list <pool>',
  summary: "List a pool's tokens, and when each was last used",
  examples: ['worker --all'],
  flags: {
    all: toggle('Also list expired, revoked and spent tokens'),
    ...JSON_FLAG,
    ...CLIENT_FLAGS,
  },
  async run(settings, pool) {
    const query = { all: settings.all };
    const list = await callApi<TokenList>(settings, { path: ['pools', pool, 'tokens'], query });
    if (settings.json) {
      printJson(list);
      return;
    }
    warnIfPartial(list);
    printTable(list.tokens, {
      ID: (token) => token.id,
      KIND: (token) => token.kind,
      STATE: (token) => token.state,
      ISSUED: (token) => relativeTime(token.issuedAt),
      ENDS: (token) => relativeTime(token.expiresAt),
      USES: ({ uses = 0, maxUses }) => maxUses && `${uses}/${maxUses}`,
      HOSTNAME: (token) => token.hostname,
      'LAST USED': (token) => relativeTime(token.lastUsedAt),
      FROM: (token) => token.lastUsedFrom,
    });
  },
});

const create = defineCommand({
  usage: 'create <pool>',
  summary: 'Create a node token, and print its user data',
  examples: ['worker --ttl 1h --max-uses 2 --hostname web-1 > web-1.ign'],
  flags: {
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
    hostname: { value: 'NAME', help: "The node's host name, for /etc/hostname", parse: text },
    config: {
      value: 'FILE',
      help: "An Ignition or Butane config to merge over the pool's",
      parse: text,
    },
    ...USER_DATA_FLAGS,
  },
  async run(settings, pool) {
    const { ttl, maxUses, hostname, config } = settings;
    const body = {
      ttlSeconds: ttl && Math.ceil(ttl / 1000),
      maxUses,
      hostname,
      config: config && (await readConfig(config)),
    };
    const names = { ttlSeconds: '--ttl', maxUses: '--max-uses', hostname: '--hostname', config };
    const minted = await mint(settings, { path: ['pools', pool, 'tokens'], body, names });
    printStderr(`Created node token ${minted.id}. It is shown only this once.`);
    printMinted(minted, settings, (ttl ?? maxUses) !== undefined);
  },
});

const rotate = defineCommand({
  usage: 'rotate <pool>',
  summary: 'Replace the current token, and print the new user data',
  examples: ['worker --grace 10m > worker.ign'],
  flags: {
    grace: {
      value: 'DURATION',
      help: 'How long the replaced token keeps working; 0 ends it at once',
      default: '5h30m',
      parse: duration(),
    },
    ...USER_DATA_FLAGS,
  },
  async run(settings, pool) {
    const { grace } = settings;
    const body = { graceSeconds: Math.ceil(grace / 1000) };
    const path = ['pools', pool, 'tokens', 'rotate'];
    const minted = await mint(settings, { path, body, names: { graceSeconds: '--grace' } });
    const old = grace > 0 ? `works for another ${formatDuration(grace)}` : 'has ended';
    printStderr(`The token of pool ${pool} is now ${minted.id}. The replaced one ${old}.`);
    printMinted(minted, settings);
  },
});

const revoke = defineCommand({
  usage: 'revoke <pool> <id>',
  summary: 'Revoke a token, given its id or the token itself',
  examples: ['worker 1802740f0c64'],
  flags: { ...JSON_FLAG, ...CLIENT_FLAGS },
  async run(settings, pool, idOrToken) {
    // Whoever finds a leaked token has the token and not its id, so both are accepted.
    const id = TOKEN_ID.test(idOrToken) ? idOrToken : tokenId(digestOf(idOrToken));
    await callApi(settings, { method: 'DELETE', path: ['pools', pool, 'tokens', id] });
    if (settings.json) printJson({ id });
    else print(`Token ${id} is revoked.`);
  },
});

export const command: CommandGroup = {
  usage: 'token',
  summary: 'List, create, rotate and revoke tokens',
  subcommands: [list, create, rotate, revoke],
};

function mint(settings: UserDataSettings, call: ApiCall): Promise<MintedView> {
  return callApi(settings, userDataCall(settings, { ...call, method: 'POST' }));
}

function printMinted(minted: MintedView, settings: UserDataSettings, limited = false): void {
  const output = userDataText(minted.userData, settings, limited);
  if (!settings.json) print(output);
  else printJson({ ...minted, kernelArgument: settings.format === 'karg' ? output : undefined });
}

async function readConfig(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--config: ${file}: ${causeOf(error)}`);
  });
  const config = decodeText(bytes);
  if (config === undefined)
    throw new PilotlightError('BadSetting', `--config: ${file} is not text`);
  return config;
}
