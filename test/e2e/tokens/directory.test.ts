import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll } from 'vitest';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';
import { type Fleet, FLEET_ARGS } from './fleet.ts';
import { nodeTokenCases } from './node-tokens.ts';
import { sharedTokenCases } from './shared-tokens.ts';

const site = newSite({}, untilSuiteEnds());
let server: ServerProcess;
const start = async () => void (server = await site.serve(...FLEET_ARGS));
beforeAll(start);

const fleet: Fleet = {
  pair: () => [server, server],
  put: async (pool, config) => void site.write({ [`${pool}/a.ign`]: config }),
  crash: () => server.stop('SIGKILL').then(start),
  // A directory does not store the claims of node tokens.
  hasOpenClaim: async () => false,
  stored: async () =>
    readdirSync(site.state, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8'))
      .join('\n'),
  published: async () => '',
};

nodeTokenCases(fleet);
sharedTokenCases(fleet);
