import { fileURLToPath } from 'node:url';
import { createAuthority, issueServingCertificate } from '../../../src/tls/issue.ts';
import { Child } from '../child.ts';
import type { WhenDone } from '../lifetime.ts';
import type { KubeNode } from '../node/kube-node.ts';
import { waitUntil } from '../wait-until.ts';

const SERVER = fileURLToPath(new URL('os-registry-server.js', import.meta.url));

export const PROXY_PASSWORD = 'hunter2';
/** A name for the registry that only the proxy can reach. */
export const BEHIND_PROXY = 'os.example.test';

/** The `components` of a release whose two OS streams are on `host`. */
export const osImages = (host: string) => ({
  'rhel-coreos': `${host}/rhel-9@sha256:${'9'.repeat(64)}`,
  'rhel-coreos-10': `${host}/rhel-10@sha256:${'1'.repeat(64)}`,
});

/** Starts a registry of OS images with a private CA, and a proxy, where pods can reach them. */
export async function startOsRegistry(node: KubeNode, whenDone: WhenDone) {
  const authority = await createAuthority();
  const settings = {
    ...(await issueServingCertificate(authority, [node.address, BEHIND_PROXY])),
    address: node.address,
    login: btoa('reader:os-password'),
    proxyLogin: btoa(`pilot:${PROXY_PASSWORD}`),
  };
  const env = { SETTINGS: JSON.stringify(settings) };
  const server = new Child([process.execPath, SERVER], { env, wrapper: node.command });
  whenDone(() => server.kill());
  await waitUntil('the OS registry', async () => server.output.endsWith('}\n'), { server });
  const { registryPort, proxyPort } = JSON.parse(server.output);
  const host = `${node.address}:${registryPort}`;
  const entry = { auth: settings.login };
  return {
    host,
    ca: authority.cert,
    proxyUrl: `http://pilot:${PROXY_PASSWORD}@${node.address}:${proxyPort}`,
    /** A pull secret with the login for both of the registry's names. */
    dockerConfig: JSON.stringify({ auths: { [host]: entry, [BEHIND_PROXY]: entry } }),
  };
}
