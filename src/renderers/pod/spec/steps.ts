import { IMAGE_REFERENCES, type Release } from '../release/release.ts';

/** This volume holds a folder for each input file, with the parts of that file in it. */
export const INPUTS_DIR = '/inputs';
export const WORK_DIR = '/work';
export const TMP_DIR = '/tmp';
/** The server's usual port, 22623, is not used because OpenShift blocks it for pods. */
export const SERVER_PORT = 8443;

/** The input file with the CAs that the controller trusts when it contacts a registry. */
export const CA_BUNDLE_FILE = 'management-ca-bundle.pem';

/** Each of these names both a container and a stage. */
export const LOOKUP = 'lookup';
export const FEATURE_GATES = 'feature-gates';
export const CONTROLLER = 'machine-config-controller';
export const SERVER = 'machine-config-server';

/** One container. A pod runs its steps in order, in `WORK_DIR`. */
export interface Step {
  name: string;
  image: string;
  command: string[];
  env?: Record<string, string>;
  /** Variables whose value is the input file of the same name, and so stays out of the pod spec. */
  secretEnv?: string[];
}

export interface StepOptions {
  hasCloudConfig: boolean;
  /** Whether `CA_BUNDLE_FILE` is among the input files. */
  hasCaBundle?: boolean;
  /** The names of the proxy variables among the input files. */
  proxyVariables?: string[];
}

const GATES_SCRIPT = `
inputs=$1
shift
mkdir -p config gates/input gates/output gates/manifests mco mcc mcs
for file in "$inputs"/*; do cat "$file"/* >"config/\${file##*/}"; done
cp config/99_feature-gate.yaml gates/manifests/
cd gates
"$@"
cp manifests/99_feature-gate.yaml ../mcc/
`;

// The cluster's pools must replace the operator's own, so they are copied later.
// Without image-references, a controller that cannot read the release image silently picks an OS
// that may not be the release's default. Controllers before 4.21 ignore the file.
const OPERATOR_SCRIPT = `
"$@"
for file in mco/bootstrap/manifests/* config/*.machineconfigpool.yaml \\
  config/cluster-apiserver-config.yaml config/image-config.yaml \\
  config/image-references config/99_osimagestream.yaml config/custom.yaml; do
  if [ -f "$file" ]; then cp "$file" mcc/; fi
done
`;

export function lookupStep(image: string): Step {
  return { name: LOOKUP, image, command: ['cat', IMAGE_REFERENCES] };
}

export function renderSteps(
  release: Release,
  { hasCloudConfig, hasCaBundle, proxyVariables }: StepOptions,
): Step[] {
  const version = `--payload-version=${release.version}`;
  const bootstrap = (name: string, ...flags: string[]): Step => ({
    name,
    image: release.operatorImage,
    command: [`/usr/bin/${name}`, 'bootstrap', ...flags, version],
  });

  const gates: Step = {
    name: FEATURE_GATES,
    image: release.gatesImage,
    command: [INPUTS_DIR, ...gatesCommand(release), version],
  };
  const operator = bootstrap(
    'machine-config-operator',
    path('dest-dir', 'mco'),
    `--release-image=${release.image}`,
    path('image-references', 'config/image-references'),
    path('root-ca', 'config/root-ca.crt'),
    path('kube-ca', 'config/signer-ca.crt'),
    path('config-file', 'config/install-config.yaml'),
    path('infra-config-file', 'config/cluster-infrastructure-02-config.yaml'),
    path('network-config-file', 'config/cluster-network-02-config.yaml'),
    path('proxy-config-file', 'config/cluster-proxy-01-config.yaml'),
    path('dns-config-file', 'config/cluster-dns-02-config.yaml'),
    path('pull-secret', 'config/pull-secret.yaml'),
    path('additional-trust-bundle-config-file', 'config/user-ca-bundle-config.yaml'),
    ...(hasCloudConfig ? [path('cloud-config-file', 'config/cloud-config.yaml')] : []),
  );
  const controller = bootstrap(
    CONTROLLER,
    path('manifest-dir', 'mcc'),
    '--templates=/etc/mcc/templates',
    path('pull-secret', 'mcc/machineconfigcontroller-pull-secret'),
    path('dest-dir', 'mcs'),
  );
  // The controller is the only program that may contact a registry.
  controller.secretEnv = proxyVariables;
  if (hasCaBundle) controller.env = { SSL_CERT_FILE: `${WORK_DIR}/config/${CA_BUNDLE_FILE}` };
  const server = bootstrap(
    SERVER,
    path('server-basedir', 'mcs'),
    path('bootstrap-kubeconfig', 'config/kubeconfig'),
    path('cert', 'config/tls.crt'),
    path('key', 'config/tls.key'),
    `--secure-port=${SERVER_PORT}`,
    // The plain listener cannot be turned off. This moves it to a port that nothing knows or allows.
    '--insecure-port=0',
  );
  return [inScript(GATES_SCRIPT, gates), inScript(OPERATOR_SCRIPT, operator), controller, server];
}

function gatesCommand({ gatesTag }: Release): string[] {
  const output = path('asset-output-dir', 'gates/output');
  if (gatesTag === 'cluster-config-api') {
    return [
      '/usr/bin/render',
      output,
      '--image-manifests=input',
      path('rendered-manifest-dir', 'gates/manifests'),
      '--cluster-profile=ibm-cloud-managed',
    ];
  }
  return [
    '/usr/bin/cluster-config-operator',
    'render',
    '--config-output-file=config',
    path('asset-input-dir', 'gates/input'),
    output,
    path('rendered-manifest-files', 'gates/manifests'),
  ];
}

function path(flag: string, file: string): string {
  return `--${flag}=${WORK_DIR}/${file}`;
}

/** The step's command becomes the script's arguments, so no value is ever read as shell. */
function inScript(script: string, step: Step): Step {
  return { ...step, command: ['sh', '-ec', script, step.name, ...step.command] };
}
