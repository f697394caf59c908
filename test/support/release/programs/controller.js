// Stands in for `machine-config-controller bootstrap`: merges each pool's MachineConfigs.
import { Buffer } from 'node:buffer';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { obey } from './orders.js';
import { chooseOsImage, contactsRegistry } from './os-streams.js';
import { bootstrapFlags, fatal, ignitionFile, read, write } from './program.js';

const ROLE = 'machineconfiguration.openshift.io/role';

const flags = bootstrapFlags(['manifest-dir', 'dest-dir', 'pull-secret', 'payload-version'], {
  templates: '/etc/mcc/templates',
});
const fail = (message) => fatal(`error running MCC[BOOTSTRAP]: ${message}`);

const manifests = readdirSync(flags['manifest-dir'], { withFileTypes: true })
  .filter((entry) => !entry.isDirectory())
  .flatMap(({ name }) => manifestsIn(join(flags['manifest-dir'], name)));
const all = (kind) => manifests.filter((manifest) => manifest.kind === kind);
const one = (kind) =>
  all(kind)[0] ?? fail(`error: no ${kind.toLowerCase()} found in dir: "${flags['manifest-dir']}"`);

function manifestsIn(path) {
  return parseAllDocuments(read(path)).flatMap((document, index) => {
    const [error] = document.errors;
    if (error) fail(`error parsing manifests from ${path}: yaml: ${error.message.split('\n')[0]}`);
    const manifest = document.toJS();
    if (manifest !== null && !manifest.kind) {
      fail(`error parsing "${path}" [${index + 1}] manifest: Object 'Kind' is missing`);
    }
    return manifest ?? [];
  });
}

/** The files that every node gets. The second tells a test what reached the programs. */
async function baseFiles() {
  const gate = one('FeatureGate');
  if (!gate.status?.featureGates?.some(({ version }) => version === flags['payload-version'])) {
    fail(`error creating feature gates handler: missing version "${flags['payload-version']}"`);
  }
  const secret = JSON.parse(read(flags['pull-secret']));
  if (secret.type !== 'kubernetes.io/dockerconfigjson') {
    fail(`expected secret type kubernetes.io/dockerconfigjson found ${secret.type}`);
  }
  const pullSecret = Buffer.from(secret.data['.dockerconfigjson'], 'base64').toString();
  const { spec } = one('ControllerConfig');
  const osStream = all('OSImageStream')[0]?.spec.defaultStream;
  const seen = {
    ...spec,
    osImage: contactsRegistry(gate, spec.version)
      ? await chooseOsImage({
          spec,
          references: all('ImageStream')[0],
          // 4.21 does not know the API version of the manifest that names a stream.
          requested: spec.version.startsWith('4.21.') ? undefined : osStream,
          auths: JSON.parse(pullSecret).auths,
        }).catch(({ message }) => fail(`error inspecting available OSImageStreams: ${message}`))
      : spec.baseOSImage,
    featureSet: gate.spec.featureSet ?? '',
    gatesBy: gate.status.writtenBy,
    osStream,
    pools: Object.fromEntries(all('MachineConfigPool').map((it) => [it.metadata.name, roleOf(it)])),
    settings: ['APIServer', 'Image'].filter((kind) => all(kind).length > 0),
  };
  return [
    ignitionFile('/etc/kubernetes/kubelet.conf', read(join(flags.templates, 'kubelet.conf'))),
    ignitionFile('/etc/stand-in.json', JSON.stringify(seen)),
    ignitionFile('/var/lib/kubelet/config.json', pullSecret),
  ];
}

function roleOf(pool) {
  return pool.spec.machineConfigSelector.matchLabels[ROLE];
}

function merge(pool, base) {
  const configs = all('MachineConfig')
    .filter(({ metadata }) => metadata.labels?.[ROLE] === roleOf(pool))
    .map(({ spec }) => spec.config);
  const files = [...base, ...configs.flatMap((config) => config.storage?.files ?? [])];
  if (files.some(({ path }) => !path.startsWith('/'))) {
    const report = 'Report: error at $.storage.files.0.path, line 1 col 121: path not absolute';
    fail(`parsing Ignition config spec v3 failed with error: config is not valid\n${report}`);
  }
  const kernelArguments = configs.findLast((config) => config.kernelArguments)?.kernelArguments;
  return { storage: { files }, kernelArguments };
}

for (const { metadata } of all('MachineConfig')) await obey(metadata.annotations ?? {});

const base = await baseFiles();
const out = (path) => join(flags['dest-dir'], path);
await write(out('controller-config/machine-config-controller.yaml'), one('ControllerConfig'));
for (const pool of all('MachineConfigPool')) {
  const { name } = pool.metadata;
  await write(out(`machine-pools/${name}.yaml`), { configuration: `rendered-${name}` });
  await write(out(`machine-configs/rendered-${name}.yaml`), merge(pool, base));
}
