import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { join } from 'node:path';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { causeOf } from '../../base/system-errors.ts';
import type { Values } from '../../settings/flags.ts';
import { readTokenFile } from '../../settings/token-file.ts';
import { ADMIN_TOKEN, CA_CERT } from '../../stores/directory/credentials.ts';
import type { CLIENT_FLAGS } from '../flags.ts';
import type { Access, Credential } from './kubernetes.ts';

export type ClientSettings = Values<typeof CLIENT_FLAGS>;

/** Where the admin API is, what opens it, and whom to trust there. */
export interface Target extends Credential {
  server: URL;
  tls: RequestOptions;
}

/** A command that polls asks Kubernetes once. */
const fromKubernetes = new WeakMap<ClientSettings, Promise<Access>>();

/** What the flags leave open comes from the server's namespace, or else its state directory. */
export async function targetOf(settings: ClientSettings): Promise<Target> {
  const { namespace = process.env.MY_NAMESPACE, adminTokenFile, serverCaFile } = settings;
  const needsNothing = adminTokenFile && settings.server;
  const { scheme, ...access } =
    namespace && !needsNothing
      ? await inNamespace(namespace, settings)
      : await inStateDirectory(settings);
  const server = settings.server ?? new URL(`${scheme}://127.0.0.1:9091`);
  if (serverCaFile === undefined || server.protocol !== 'https:') return { ...access, server };

  const ca = await readFile(serverCaFile, 'utf8').catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--server-ca-file: ${serverCaFile}: ${causeOf(error)}`);
  });
  return { ...access, server, tls: { ca } };
}

async function inNamespace(namespace: string, settings: ClientSettings): Promise<Access> {
  const { adminTokenFile } = settings;
  const given = adminTokenFile === undefined ? undefined : await credentialIn(adminTokenFile);
  const { accessInNamespace } = await import('./kubernetes.ts');
  const access = fromKubernetes.get(settings) ?? accessInNamespace(namespace, given);
  fromKubernetes.set(settings, access);
  return access;
}

async function inStateDirectory({ stateDir, adminTokenFile }: ClientSettings): Promise<Access> {
  const credential = await credentialIn(adminTokenFile ?? join(stateDir, ADMIN_TOKEN));
  const ca = await readFile(join(stateDir, CA_CERT), 'utf8').catch(() => undefined);
  return { ...credential, scheme: 'http', tls: { ca } };
}

async function credentialIn(file: string): Promise<Credential> {
  const token = await readTokenFile(file).catch((error: unknown) => {
    const hint = 'run this beside the server, or give --state-dir or --admin-token-file';
    throw new PilotlightError('Unauthorized', `${messageOf(error)}; ${hint}`);
  });
  return { token, origin: file };
}
