import { randomUUID } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { GO_ENV } from '../api-server.ts';
import { Child, run } from '../child.ts';
import { programPaths } from '../programs.ts';
import { waitUntil } from '../wait-until.ts';
import { buildImage, writeArchive, type ImageSpec } from './image.ts';
import { POD_RANGE, SYSTEM_PATH, type Sandbox } from './sandbox.ts';

export const CONTAINERD_PROGRAMS = ['containerd', 'ctr', 'runc', 'host-local', 'busybox'] as const;

/** Ways to put an image on the node without a registry. */
export interface ImageStore {
  /** Builds an image under a full name, such as `localhost/web:1`, and gives that name. */
  importImage(name: string, spec?: ImageSpec): Promise<string>;
  /** Loads a Docker or OCI archive, such as buildah writes. */
  importArchive(file: string): Promise<void>;
}

const PAUSE_IMAGE = 'localhost/pause:1';

const POD_NETWORK = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [
    {
      type: 'bridge',
      bridge: 'cni0',
      isGateway: true,
      hairpinMode: true,
      ipam: {
        type: 'host-local',
        ranges: [[{ subnet: POD_RANGE }]],
        routes: [{ dst: '0.0.0.0/0' }],
      },
    },
  ],
};

export async function startContainerd(
  sandbox: Sandbox,
): Promise<{ containerd: Child; images: ImageStore }> {
  const programs = await programPaths(...CONTAINERD_PROGRAMS);
  const dir = join(sandbox.dir, 'containerd');
  await mkdir(dir);
  await writeFile(join(dir, 'pods.conflist'), JSON.stringify(POD_NETWORK));
  await writeFile(join(dir, 'config.toml'), settings(dir, dirname(programs['host-local'])));

  const PATH = [dirname(programs.containerd), dirname(programs.runc), SYSTEM_PATH].join(':');
  const inside = { env: { ...GO_ENV, PATH }, wrapper: sandbox.confined };
  const containerd = new Child([programs.containerd, `--config=${dir}/config.toml`], inside);
  const ctr = (...args: string[]) => run([programs.ctr, '--namespace=k8s.io', ...args], inside);
  const answers = () =>
    ctr('--connect-timeout=200ms', 'version').then(
      () => true,
      () => false,
    );
  await waitUntil('containerd', answers, { containerd });

  const images: ImageStore = {
    async importImage(name, spec = {}) {
      const file = join(dir, `${randomUUID()}.tar`);
      await writeArchive(file, name, await buildImage(dir, spec));
      await images.importArchive(file);
      await rm(file);
      return name;
    },
    async importArchive(file) {
      await ctr('images', 'import', resolve(file));
    },
  };
  await images.importImage(PAUSE_IMAGE, { command: ['sleep', '2147483647'] });
  return { containerd, images };
}

function settings(dir: string, pluginDir: string): string {
  return `
    version = 2
    disabled_plugins = [
      "io.containerd.internal.v1.opt",
      "io.containerd.snapshotter.v1.aufs",
      "io.containerd.snapshotter.v1.btrfs",
      "io.containerd.snapshotter.v1.devmapper",
      "io.containerd.snapshotter.v1.zfs",
    ]
    [plugins."io.containerd.grpc.v1.cri"]
      sandbox_image = "${PAUSE_IMAGE}"
      # Lowering a score takes CAP_SYS_RESOURCE, which root may lack.
      restrict_oom_score_adj = true
      disable_apparmor = true
      cni = { bin_dir = "${pluginDir}", conf_dir = "${dir}" }
      registry = { config_path = "${dir}/hosts" }
  `;
}
