import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Child } from '../child.ts';
import { programPath } from '../programs.ts';
import { waitUntil } from '../wait-until.ts';
import type { Bridge } from './bridge.ts';
import { buildImage, type Blob, type ImageSpec } from './image.ts';
import type { Sandbox } from './sandbox.ts';

/**
 * A real registry that wants a password. Once one pod has pulled an image, others start from the
 * node's copy whatever their credentials, so a test of a refused pull needs an image of its own.
 */
export interface Registry {
  /** The start of its images' names. */
  readonly host: string;
  /** Builds an image and pushes it as `repository:tag`. Gives its full name in both forms. */
  push(name: string, spec?: ImageSpec): Promise<{ byTag: string; byDigest: string }>;
  /** The text of a pull secret's `.dockerconfigjson`, by default with the right password. */
  dockerConfig(password?: string): string;
}

// containerd takes plain HTTP from a loopback address.
const HOST = '127.0.0.1:5000';
const USER = 'test';
const PASSWORD = 'test-password';
// The registry takes only bcrypt, which Node cannot compute.
const PASSWORD_HASH = '$2b$04$kgwhjRDycZPGSxgO2EmMzeIAGBGYLtesWZNf2PmN02sqr.CEhnrLe';

export async function startRegistry(sandbox: Sandbox, bridge: Bridge): Promise<Registry> {
  const config = {
    version: '0.1',
    log: { level: 'error', accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: join(sandbox.dir, 'registry') } },
    http: { addr: HOST },
    auth: { htpasswd: { realm: 'test', path: 'htpasswd' } },
  };
  await writeFile(join(sandbox.dir, 'htpasswd'), `${USER}:${PASSWORD_HASH}\n`);
  await writeFile(join(sandbox.dir, 'registry.json'), JSON.stringify(config));
  const registry = new Child([await programPath('docker-registry'), 'serve', 'registry.json'], {
    cwd: sandbox.dir,
    env: {},
    wrapper: sandbox.command,
  });

  async function send(method: string, path: string, blob?: Blob) {
    const response = await bridge.fetch(new URL(path, `http://${HOST}/v2/`), {
      method,
      headers: {
        authorization: `Basic ${basicAuth(PASSWORD)}`,
        ...(blob && { 'content-type': blob.mediaType }),
      },
      body: blob?.bytes,
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`the registry answered ${response.status}: ${text}`);
    return response.headers;
  }

  const answers = () =>
    send('GET', '').then(
      () => true,
      () => false,
    );
  await waitUntil('the registry', answers, { registry });

  return {
    host: HOST,
    async push(name, spec = {}) {
      const [repository, tag = 'latest'] = name.split(':');
      const { manifest, config, layer } = await buildImage(sandbox.dir, spec);
      for (const blob of [config, layer]) {
        const upload = await send('POST', `${repository}/blobs/uploads/`);
        await send('PUT', `${upload.get('location')}&digest=${blob.digest}`, blob);
      }
      await send('PUT', `${repository}/manifests/${tag}`, manifest);
      return {
        byTag: `${HOST}/${repository}:${tag}`,
        byDigest: `${HOST}/${repository}@${manifest.digest}`,
      };
    },
    dockerConfig: (password = PASSWORD) =>
      JSON.stringify({ auths: { [HOST]: { auth: basicAuth(password) } } }),
  };
}

function basicAuth(password: string): string {
  return btoa(`${USER}:${password}`);
}
