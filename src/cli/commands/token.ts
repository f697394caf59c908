import { readFile } from 'node:fs/promises';
import { digestOf } from '../../base/digest.ts';
import { formatDuration } from '../../base/duration.ts';
import { PilotlightError } from '../../base/errors.ts';
import { causeOf } from '../../base/system-errors.ts';
import type { TokenList, TokenView } from '../../http/admin/schemas.ts';
import { decodeText } from '../../ignition/text.ts';
import { duration, text, toggle } from '../../settings/values.ts';
import { tokenId } from '../../tokens/token.ts';
import { callApi } from '../api/client.ts';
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
import { LIMIT_FLAGS, limitsOf, mint, printMinted } from './minting.ts';
import { USER_DATA_FLAGS } from './user-data.ts';

const TOKEN_ID = /^[\da-f]{12}$/;

const list = defineCommand({
  usage: 'list [pool]',
  summary: 'List the tokens of one pool or of all, and when each was last used',
  examples: ['worker --all'],
  flags: {
    all: toggle('Also list expired, revoked and spent tokens'),
    ...JSON_FLAG,
    ...CLIENT_FLAGS,
  },
  async run(settings, pool?: string) {
    const query = { all: settings.all };
    const list = await callApi<TokenList>(settings, { path: tokensPath(pool), query });
    if (settings.json) {
      printJson(list);
      return;
    }
    warnIfPartial(list);
    printTable(list.tokens, {
      ID: (token) => token.id,
      ...(pool === undefined && { POOL: (token: TokenView) => token.pool }),
      KIND: (token) => token.kind,
      STATE: (token) => token.state,
      ISSUED: (token) => relativeTime(token.issuedAt),
      ENDS: (token) => relativeTime(token.expiresAt),
      USES: ({ uses = 0, maxUses }) => maxUses && `${uses}/${maxUses}`,
      HOSTNAME: (token) => token.hostname,
      ...(list.tokens.some(({ machine }) => machine) && {
        MACHINE: (token: TokenView) => token.machine,
      }),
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
    ...LIMIT_FLAGS,
    hostname: { value: 'NAME', help: "The node's host name, for /etc/hostname", parse: text },
    config: {
      value: 'FILE',
      help: "An Ignition or Butane config to merge over the pool's",
      parse: text,
    },
    candidate: toggle("Give the node the pool's candidate revision"),
    ...USER_DATA_FLAGS,
  },
  async run(settings, pool) {
    const { ttl, maxUses, hostname, config } = settings;
    const limits = limitsOf(settings);
    const body = {
      ...limits.body,
      hostname,
      config: config && (await readConfig(config)),
      ...(settings.candidate && { candidate: true }),
    };
    const names = { ...limits.names, hostname: '--hostname', config };
    const minted = await mint(settings, { path: ['pools', pool, 'tokens'], body, names });
    printStderr(`Created node token ${minted.id}. It is shown only this once.`);
    printMinted(minted, settings, { suggestNodeToken: (ttl ?? maxUses) === undefined });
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
  usage: 'revoke <pool-or-id> [id]',
  summary: 'Revoke a token, given its id or the token itself; the pool is optional',
  examples: ['1802740f0c64', 'worker 1802740f0c64'],
  flags: { ...JSON_FLAG, ...CLIENT_FLAGS },
  async run(settings, first, second?: string) {
    const [pool, idOrToken] = second === undefined ? [undefined, first] : [first, second];
    // Whoever finds a leaked token has the token and not its id, so both are accepted.
    const id = TOKEN_ID.test(idOrToken) ? idOrToken : tokenId(digestOf(idOrToken));
    await callApi(settings, { method: 'DELETE', path: [...tokensPath(pool), id] });
    if (settings.json) printJson({ id });
    else print(`Token ${id} is revoked.`);
  },
});

export const command: CommandGroup = {
  usage: 'token',
  summary: 'List, create, rotate and revoke tokens',
  subcommands: [list, create, rotate, revoke],
};

function tokensPath(pool: string | undefined): string[] {
  return pool === undefined ? ['tokens'] : ['pools', pool, 'tokens'];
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
