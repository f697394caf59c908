import { describe, expect, it } from 'vitest';
import { useApiServer } from '../../../support/cluster.ts';
import { BEFORE_4_23, pullSecretHash, textHash } from '../../../support/release/inputs.ts';
import { imageReferences, newNamespace, source } from '../namespace.ts';
import { startFakeNode } from '../fake-node.ts';

const api = useApiServer();
const API_SERVER = 'cluster-apiserver-config.yaml';

/** The keys that each branch of HyperShift adds to a token Secret. */
const V4_14 = { hashes: { pullSecret: pullSecretHash('{"auths":{}}'), configuration: '77074ba4' } };
const V4_18 = { hashes: { ...V4_14.hashes, trustBundle: textHash('') } };
const V4_22 = { hashes: { ...V4_18.hashes, cloudConfig: '' } };
const V4_23 = { ...V4_22, osStream: 'rhel-9' };

async function lookUp(version: string, keys: object, hasApiServer: boolean) {
  const { open, configMaps, namespace } = await newNamespace(api());
  if (!hasApiServer) await configMaps.patch('machine-config-server', BEFORE_4_23);
  const node = await startFakeNode(api(), namespace);
  const render = (await open()).render(source(keys));
  await node.lookUp(imageReferences(version));
  return { node, render };
}

describe("the inputs that a release's own HyperShift writes", () => {
  it.each([
    ['4.14.50', V4_14, false],
    ['4.17.9', V4_14, false],
    ['4.18.0', V4_18, false],
    ['4.21.2', V4_18, false],
    ['4.22.0', V4_22, false],
    ['5.0.0-ec.1', V4_22, false],
    ['4.23.0', V4_23, true],
    ['5.0.0', V4_23, true],
    // A newer operator, or a newer control plane, serves older pools too.
    ['4.16.1', V4_23, false],
    ['4.22.0', V4_23, true],
  ])('are enough for %s (%#)', async (version, keys, hasApiServer) => {
    const { node } = await lookUp(version, keys, hasApiServer);
    const files = await node.filesOf(await node.next());
    expect(API_SERVER in files).toBe(hasApiServer);
    expect('99_osimagestream.yaml' in files).toBe('osStream' in keys);
  });

  it.each(['4.23.0', '5.0.1', '5.1.0-ec.0'])('include the APIServer for %s', async (version) => {
    const { render } = await lookUp(version, V4_23, false);
    await expect(render.result).rejects.toMatchObject({
      code: 'InputMissing',
      message: `ConfigMap machine-config-server has no key ${API_SERVER}, which OpenShift ${version} needs`,
    });
  });
});
