import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { join } from 'node:path';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { causeOf } from '../../base/system-errors.ts';
import { grouped, type Values } from '../../settings/flags.ts';
import { readTokenFile } from '../../settings/token-file.ts';
import { baseUrl, namespaceName, text } from '../../settings/values.ts';
import { ADMIN_TOKEN, CA_CERT } from '../../stores/directory/credentials.ts';
import type { ApiAccess, Credential } from './kubernetes.ts';

/** How a command reaches the admin API. The defaults match those of `serve`. */
export const CLIENT_FLAGS = grouped('Connection', {
  server: {
    value: 'URL',
    help: 'The URL of the admin API; by default port 9091 of 127.0.0.1',
    parse: baseUrl,
  },
  adminTokenFile: {
    value: 'FILE',
    help: 'The file with the admin credential; by default admin-token in the state directory',
    parse: text,
  },
  serverCaFile: {
    value: 'FILE',
    help: 'The CA of an https --server; by default tls/ca.crt in the state directory, if it exists',
    parse: text,
  },
  namespace: {
    value: 'NAME',
    help: 'Read the admin token and the CA from this Kubernetes namespace; by default the one in MY_NAMESPACE',
    parse: namespaceName,
  },
  stateDir: { value: 'DIR', help: "The server's state directory", default: './state', parse: text },
});

export type ClientSettings = Values<typeof CLIENT_FLAGS>;

/** The admin API's URL, with the credential and the TLS trust to use there. */
export interface Connection extends Credential {
  server: URL;
  tls: RequestOptions;
}

/** Caches the lookup, so that a command that polls asks Kubernetes only once. */
const fromKubernetes = new WeakMap<ClientSettings, Promise<ApiAccess>>();

/** Whatever the flags omit is read from the server's namespace, or else its state directory. */
export async function resolveConnection(settings: ClientSettings): Promise<Connection> {
  const { namespace = process.env.MY_NAMESPACE, adminTokenFile, serverCaFile } = settings;
  const fullySpecified = adminTokenFile && settings.server;
  const { scheme, ...access } =
    namespace && !fullySpecified
      ? await inNamespace(namespace, settings)
      : await inStateDirectory(settings);
  const server = settings.server ?? new URL(`${scheme}://127.0.0.1:9091`);
  if (serverCaFile === undefined || server.protocol !== 'https:') return { ...access, server };

  const ca = await readFile(serverCaFile, 'utf8').catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--server-ca-file: ${serverCaFile}: ${causeOf(error)}`);
  });
  return { ...access, server, tls: trusting(ca) };
}

async function inNamespace(namespace: string, settings: ClientSettings): Promise<ApiAccess> {
  const { adminTokenFile } = settings;
  const given = adminTokenFile === undefined ? undefined : await credentialIn(adminTokenFile);
  const { accessInNamespace } = await import('./kubernetes.ts');
  const access = fromKubernetes.get(settings) ?? accessInNamespace(namespace, given);
  fromKubernetes.set(settings, access);
  return access;
}

async function inStateDirectory({ stateDir, adminTokenFile }: ClientSettings): Promise<ApiAccess> {
  const credential = await credentialIn(adminTokenFile ?? join(stateDir, ADMIN_TOKEN));
  const ca = await readFile(join(stateDir, CA_CERT), 'utf8').catch(() => undefined);
  return { ...credential, scheme: 'http', tls: trusting(ca) };
}

/** As in Ignition, any certificate in `ca` is trusted, even one that is not self-signed. */
function trusting(ca: string | undefined): Connection['tls'] {
  return { ca, allowPartialTrustChain: true };
}

async function credentialIn(file: string): Promise<Credential> {
  const token = await readTokenFile(file).catch((error: unknown) => {
    const hint = 'run this beside the server, or give --state-dir or --admin-token-file';
    throw new PilotlightError('Unauthorized', `${messageOf(error)}; ${hint}`);
  });
  return { token, origin: file };
}
