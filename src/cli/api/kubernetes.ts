import type { RequestOptions } from 'node:https';
import { checkServerIdentity } from 'node:tls';
import { pino } from 'pino';
import { PilotlightError } from '../../base/errors.ts';
import { connect } from '../../kube/client.ts';
import { hasStatus, ignoreStatus } from '../../kube/errors.ts';
import type { Secret } from '../../kube/objects.ts';
import { PeerDiscovery } from '../../kube/peer-discovery.ts';
import type { Peer } from '../../net/peer-client.ts';
import { ADMIN_TOKEN, CA } from '../../stores/kubernetes/credentials.ts';
import { textAt } from '../../stores/kubernetes/secret.ts';
import { pinnedTo } from '../../tls/pinning.ts';

export interface Credential {
  token: string;
  /** Where the token was found, for error messages. */
  origin: string;
}

export interface ApiAccess extends Credential {
  /** What the admin listener is expected to speak. */
  scheme: 'http' | 'https';
  tls: RequestOptions;
}

/** Reads the admin token, unless one is `given`, and the TLS trust from the server's namespace. */
export async function accessInNamespace(namespace: string, given?: Credential): Promise<ApiAccess> {
  const log = pino({ enabled: false });
  const client = await connect({ env: process.env, namespace, log });
  const read = async (name: string, key: string): Promise<string | undefined> => {
    const secret = await client.resource<Secret>('secrets').get(name);
    return secret && textAt(secret, key);
  };

  try {
    const [token, ca, replicas = []] = await Promise.all([
      given?.token ?? read(ADMIN_TOKEN, 'token').catch(suggestOwnToken),
      // Either the CA or the replicas' certificates is enough to verify the server.
      read(CA, 'ca.crt').catch(ignoreStatus(403)),
      new PeerDiscovery(client, { identity: '', log }).peers().catch(ignoreStatus(403)),
    ]);
    const origin = given?.origin ?? `Secret ${ADMIN_TOKEN} of namespace ${namespace}`;
    if (!token) {
      const hint = 'check --namespace, or give --admin-token-file';
      throw new PilotlightError('Unauthorized', `there is no token in ${origin}; ${hint}`);
    }
    const isPlain = replicas.length > 0 && replicas.every(({ cert }) => !cert);
    return { token, origin, scheme: isPlain ? 'http' : 'https', tls: trust(ca, replicas) };
  } finally {
    client.close();
  }
}

/** The kubeconfig's own credential is never sent in its place, since it opens the whole cluster. */
function suggestOwnToken(error: unknown): never {
  if (!hasStatus(error, 403)) throw error;
  const hint = 'if the server has --rbac-login, give a Kubernetes token with --admin-token-file';
  throw new PilotlightError('Unauthorized', `${error.message}; ${hint}`);
}

/**
 * Trusts the self-made CA, and the exact certificates that the replicas announce. An operator's
 * own certificate seldom covers loopback, where `kubectl exec` and a port-forward both lead.
 */
function trust(ca: string | undefined, replicas: Peer[]): RequestOptions {
  const announced = replicas.flatMap(({ cert }) => cert ?? []);
  const trusted = ca ? [ca, ...announced] : announced;
  return trusted.length > 0 ? { ...pinnedTo(announced, checkServerIdentity), ca: trusted } : {};
}
