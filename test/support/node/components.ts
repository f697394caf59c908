import { writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type ApiServer, GO_ENV } from '../api-server.ts';
import { Child, run } from '../child.ts';
import { programPaths } from '../programs.ts';
import { NODE_ADDRESS, POD_RANGE, SYSTEM_PATH, type Sandbox } from './sandbox.ts';

export const COMPONENT_PROGRAMS = [
  'iptables',
  'kube-controller-manager',
  'kube-scheduler',
  'kubelet',
  'kube-proxy',
] as const;

/** Starts the programs that make a cluster of an API server and containerd. Gives them by name. */
export async function startComponents(
  sandbox: Sandbox,
  api: ApiServer,
): Promise<Record<string, Child>> {
  const programs = await programPaths(...COMPONENT_PROGRAMS);
  const kubeletConfig = join(sandbox.dir, 'kubelet.json');
  await writeFile(kubeletConfig, JSON.stringify(await kubeletSettings(api.caFile)));

  const env = { ...GO_ENV, PATH: `${dirname(programs.iptables)}:${SYSTEM_PATH}` };
  const start = (name: keyof typeof programs, ...flags: string[]) => ({
    [name]: new Child([programs[name], `--kubeconfig=${api.adminKubeconfig}`, ...flags], {
      env,
      wrapper: sandbox.confined,
    }),
  });
  const alone = ['--leader-elect=false', '--secure-port=0'];
  return {
    ...start('kubelet', `--config=${kubeletConfig}`, `--node-ip=${NODE_ADDRESS}`),
    ...start('kube-scheduler', ...alone),
    ...start(
      'kube-controller-manager',
      ...alone,
      `--root-ca-file=${api.caFile}`,
      '--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins',
    ),
    ...start(
      'kube-proxy',
      '--proxy-mode=iptables',
      `--cluster-cidr=${POD_RANGE}`,
      '--oom-score-adj=0',
      // Zero leaves the machine's connection tracking as it is.
      '--conntrack-max-per-core=0',
      '--conntrack-tcp-timeout-established=0',
      '--conntrack-tcp-timeout-close-wait=0',
    ),
  };
}

async function kubeletSettings(clientCAFile: string) {
  return {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    address: NODE_ADDRESS,
    authentication: { anonymous: { enabled: false }, x509: { clientCAFile } },
    containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
    volumePluginDir: '/var/lib/kubelet/volume-plugins',
    // Pods get no name server, since none can be reached.
    resolvConf: '/dev/null',
    nodeStatusUpdateFrequency: '2s',

    // Take the machine as it is, and ask for nothing that root may be denied.
    cgroupDriver: 'cgroupfs',
    failCgroupV1: false,
    failSwapOn: false,
    protectKernelDefaults: true,
    makeIPTablesUtilChains: false,
    oomScoreAdj: 0,
    maxOpenFiles: Number(await run(['bash', '-c', 'ulimit -Hn'])),

    // A disk that others have filled must cost no pod or image.
    evictionHard: {
      'nodefs.available': '0%',
      'nodefs.inodesFree': '0%',
      'imagefs.available': '0%',
      'imagefs.inodesFree': '0%',
    },
    imageGCHighThresholdPercent: 100,
  };
}
