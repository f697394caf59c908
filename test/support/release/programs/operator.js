// Stands in for `machine-config-operator bootstrap`: turns the cluster's settings into manifests.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { bootstrapFlags, fatal, read, write } from './program.js';

const KINDS = {
  'infra-config-file': 'Infrastructure',
  'network-config-file': 'Network',
  'proxy-config-file': 'Proxy',
  'dns-config-file': 'DNS',
  'pull-secret': 'Secret',
  'image-references': 'ImageStream',
};

const flags = bootstrapFlags(
  [
    ...Object.keys(KINDS),
    ...['dest-dir', 'release-image', 'payload-version', 'root-ca', 'kube-ca', 'config-file'],
    'additional-trust-bundle-config-file',
  ],
  { 'cloud-config-file': undefined },
);

function manifest(flag, kind = KINDS[flag]) {
  const object = parse(read(flags[flag]));
  if (object?.kind !== kind) fatal(`expected a ${kind} in ${flags[flag]}`);
  return object;
}

function requiredTags(version) {
  const [major, minor] = version.split('.').map(Number);
  return [
    ...['machine-config-operator', 'pod', 'coredns', 'haproxy-router', 'keepalived-ipfailover'],
    ...['baremetal-runtimecfg', 'oauth-proxy', 'kube-rbac-proxy'],
    ...(major === 4 && minor === 14 ? ['machine-os-content'] : []),
    ...(major > 4 || minor >= 21 ? ['docker-registry'] : []),
  ];
}

/** The real program, too, says nothing when one of these files is absent. */
const isThere = (flag) => existsSync(flags[flag]);

const given = Object.fromEntries(Object.keys(KINDS).map((flag) => [KINDS[flag], manifest(flag)]));
const images = Object.fromEntries(
  given.ImageStream.spec.tags.map(({ name, from }) => [name, from.name]),
);
for (const tag of requiredTags(flags['payload-version']))
  if (!images[tag]) fatal(`Failed to find ${tag} in image references`);
if (flags['payload-version'] !== given.ImageStream.metadata.name) {
  fatal(`${flags['payload-version']} is not the version of this release`);
}
read(flags['config-file']);

const trustBundle = 'additional-trust-bundle-config-file';
const spec = {
  version: flags['payload-version'],
  releaseImage: flags['release-image'],
  podImage: images.pod,
  baseOSImage: images['rhel-coreos'],
  baseDomain: given.DNS.spec.baseDomain,
  rootCA: read(flags['root-ca']),
  kubeCA: isThere('kube-ca') ? read(flags['kube-ca']) : undefined,
  trustBundle: isThere(trustBundle)
    ? manifest(trustBundle, 'ConfigMap').data?.['ca-bundle.crt']
    : undefined,
  cloudConfig: flags['cloud-config-file'] && manifest('cloud-config-file', 'ConfigMap').data,
};

const out = (name) => join(flags['dest-dir'], 'bootstrap/manifests', name);
await write(out('machineconfigcontroller-controllerconfig.yaml'), {
  kind: 'ControllerConfig',
  spec,
});
await write(out('machineconfigcontroller-pull-secret'), given.Secret);
// Each selects its own role. Whoever forgets to replace them gets no worker config from `master`.
for (const name of ['master', 'worker']) {
  const matchLabels = { 'machineconfiguration.openshift.io/role': name };
  await write(out(`${name}.machineconfigpool.yaml`), {
    kind: 'MachineConfigPool',
    metadata: { name },
    spec: { machineConfigSelector: { matchLabels } },
  });
}
