import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** Writes a kubeconfig that needs no other file, and gives its path. Keys and certificates are PEM. */
export async function writeKubeconfig(
  dir: string,
  { server, ca, namespace }: { server: string; ca: string; namespace: string },
  login: { token: string } | { cert: string; key: string },
): Promise<string> {
  const user =
    'token' in login
      ? login
      : { 'client-certificate-data': btoa(login.cert), 'client-key-data': btoa(login.key) };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace } }],
    clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name: 'test', user }],
  };
  const path = join(dir, `kubeconfig-${randomUUID()}`);
  await writeFile(path, JSON.stringify(config), { mode: 0o600 });
  return path;
}
