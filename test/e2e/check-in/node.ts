import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Child, DIE_WITH_PARENT } from '../../support/child.ts';
import { filesIn } from '../../support/configs.ts';
import { type BootResult, bootNode } from '../../support/ignition.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import { IGNITION_HEADERS, type ServerProcess } from '../../support/server-process.ts';

export const UNIT = '/etc/systemd/system/pilotlight-check-in.service';
export const CURL_CONFIG = '/etc/pilotlight/check-in.curl';

/** Provisions a root with the real client, and puts its files on disk. */
export async function provision(userData: object) {
  const booted = await bootNode(userData);
  expect(booted.code, booted.log).toBe(0);
  const root = scratchDir(onTestFinished);
  for (const [path, entry] of booted.root) {
    if (entry.kind === 'file') writeFiles(root, { [path.slice(1)]: entry.contents });
  }
  return { ...booted, dir: root, run: (key = 'ExecStart') => runUnitCommand(booted, root, key) };
}

/** Starts one of the unit's own commands, with the provisioned `/etc` in place of this machine's. */
function runUnitCommand(booted: BootResult, root: string, key: string): Child {
  const [, command = ''] = new RegExp(`^${key}=-(.*)$`, 'm').exec(booted.read(UNIT)) ?? [];
  const script = 'mount --bind "$0" /etc && exec "$@"';
  const unshare = ['unshare', '--map-root-user', '--mount', ...DIE_WITH_PARENT] as const;
  const child = new Child(
    [...unshare, 'sh', '-c', script, join(root, 'etc'), ...command.split(' ')],
    {
      env: { PATH: '/usr/bin:/bin' },
    },
  );
  onTestFinished(() => child.kill());
  return child;
}

export function credentialIn(curlConfig: string): string {
  return /Bearer (\S+)"/.exec(curlConfig)?.[1] ?? '';
}

/** Fetches with Ignition's headers, and gives the check-in credential of that fetch. */
export async function fetchCredential(server: ServerProcess, token: string): Promise<string> {
  const { status, text } = await server.fetch(token, { headers: IGNITION_HEADERS });
  expect(status).toBe(200);
  return credentialIn(filesIn(text)[CURL_CONFIG]);
}

export async function checkIn(server: ServerProcess, credential?: string): Promise<number> {
  return (await server.fetch(credential, { method: 'POST', path: '/check-in' })).status;
}

export async function machineStates(server: ServerProcess): Promise<Record<string, string>> {
  const { machines } = (await server.api('GET /machines')).json;
  return Object.fromEntries(machines.map((one: Record<string, string>) => [one.name, one.state]));
}

export async function nodeStates(server: ServerProcess, pool: string): Promise<string[]> {
  const { nodes } = (await server.api(`GET /nodes?pool=${pool}`)).json;
  return nodes.map(({ state }: { state: string }) => state).sort();
}
