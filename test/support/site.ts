import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { runCli } from './cli.ts';
import type { WhenDone } from './lifetime.ts';
import { scratchDir, writeFiles } from './scratch.ts';
import { ServerProcess } from './server-process.ts';

/** One host's folders, `pools` and `state`, for servers that last until the test ends. */
export function newSite(
  files: Record<string, string | Uint8Array> = {},
  whenDone: WhenDone = onTestFinished,
) {
  const dir = scratchDir(whenDone);
  const pools = join(dir, 'pools');
  const state = join(dir, 'state');
  mkdirSync(pools);
  writeFiles(pools, files);
  const stored = (name: string) =>
    existsSync(join(state, name)) ? readFileSync(join(state, name), 'utf8') : undefined;
  const env: NodeJS.ProcessEnv = {};
  let latest: ServerProcess | undefined;

  return {
    dir,
    pools,
    state,
    write: (more: Record<string, string | Uint8Array>) => writeFiles(pools, more),

    /** The environment of the servers that are started from now on. */
    env,

    async serve(...args: string[]) {
      const server = (latest = new ServerProcess(['--pools', 'pools', ...args], { cwd: dir, env }));
      whenDone(() => server.child.kill());
      await server.listening();
      server.adminToken = stored('admin-token')?.trim() ?? '';
      server.ca = stored('tls/ca.crt');
      return server;
    },

    /** Runs a command beside the server that was started last. */
    cli: (...args: string[]) =>
      runCli(args, { cwd: dir, env: { PILOTLIGHT_SERVER: latest?.urls.admin } }),
  };
}

export const poolAt = (url: string, more = '') => `url: ${url}/config/worker\n${more}`;
