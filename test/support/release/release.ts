import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { buildImage, type ImageSpec } from '../node/image.ts';
import type { KubeNode } from '../node/kube-node.ts';

export interface ReleaseOptions {
  version?: string;
  /**
   * Puts the release and its feature-gate image in the node's registry, as images that the node has
   * never seen. Only then does a render need a pull secret that works.
   */
  pushed?: boolean;
  /** Pushes the release under this `repository:tag`, and names it by that tag. */
  tag?: string;
  /** Images to list in place of the stand-ins, by tag. */
  components?: Record<string, string>;
}

const PROGRAMS = fileURLToPath(new URL('programs', import.meta.url));
const YAML_PACKAGE = dirname(createRequire(import.meta.url).resolve('yaml/package.json'));

/** Nodes would pull these. A render only reads their names. */
const NODE_IMAGES = [
  ...['pod', 'coredns', 'haproxy-router', 'keepalived-ipfailover', 'baremetal-runtimecfg'],
  ...['oauth-proxy', 'kube-rbac-proxy', 'machine-os-content', 'docker-registry'],
];

const OPERATOR_IMAGE: ImageSpec = {
  programs: [process.execPath],
  copies: { '/opt/programs': PROGRAMS, '/opt/node_modules/yaml': YAML_PACKAGE },
  files: {
    '/opt/package.json': '{"type": "module"}',
    '/etc/mcc/templates/kubelet.conf': 'kind: KubeletConfiguration\n',
    ...Object.fromEntries(
      ['operator', 'controller', 'server'].map((name) => [
        `/usr/bin/machine-config-${name}`,
        `#!/bin/sh\nexec node /opt/programs/${name}.js "$@"\n`,
      ]),
    ),
  },
};

/** The one large image, built once for each node. */
const operatorImages = new WeakMap<KubeNode, Promise<string>>();

/**
 * Gives a node a stand-in for an OpenShift release, and resolves to the name of the release image.
 * Its programs have the real ones' paths, flags and failures, and refuse a missing flag or file.
 */
export async function installRelease(
  node: KubeNode,
  { version = '4.19.0', pushed = false, tag, components }: ReleaseOptions = {},
): Promise<string> {
  // Makes these images differ from all that the node has pulled before.
  const id = randomUUID().slice(0, 8);
  async function install(name: string, files: ImageSpec['files']) {
    const spec = { files: { ...files, '/id': id } };
    if (pushed) return (await node.registry.push(`ocp/${name}:${id}`, spec)).byDigest;
    // A release is named by digest: for a tag, the kubelet would be told to ask a registry.
    const { manifest } = await buildImage(tmpdir(), spec);
    return node.importImage(`localhost/ocp/${name}@${manifest.digest}`, spec);
  }

  const operator =
    operatorImages.get(node) ?? node.importImage('localhost/ocp/mco:1', OPERATOR_IMAGE);
  operatorImages.set(node, operator);

  const [gatesTag, gatesProgram] = /^4\.(\d|1[0-4])\./.test(version)
    ? ['cluster-config-operator', 'cluster-config-operator']
    : ['cluster-config-api', 'render'];
  const images = {
    'machine-config-operator': await operator,
    [gatesTag]: await install(gatesTag, {
      [`/usr/bin/${gatesProgram}`]: readFileSync(join(PROGRAMS, 'feature-gates.sh'), 'utf8'),
    }),
    ...Object.fromEntries(NODE_IMAGES.map((name) => [name, `registry.example.test/ocp/${name}:1`])),
    ...components,
  };
  const files = { '/release-manifests/image-references': imageStream(version, images) };
  return tag ? (await node.registry.push(tag, { files })).byTag : install('release', files);
}

function imageStream(version: string, images: Record<string, string>): string {
  const tags = Object.entries(images).map(([name, image]) => ({
    name,
    from: { kind: 'DockerImage', name: image },
  }));
  const stream = { apiVersion: 'image.openshift.io/v1', kind: 'ImageStream' };
  return JSON.stringify({ ...stream, metadata: { name: version }, spec: { tags } }, null, 2);
}
