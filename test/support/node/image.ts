import { createHash } from 'node:crypto';
import { chmod, cp, mkdir, mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { run } from '../child.ts';
import { programPath } from '../programs.ts';

/** What to put on top of busybox, whose commands are in `/bin`. */
export interface ImageSpec {
  /** Contents by absolute path. Text that starts with `#!` is made executable. */
  files?: Record<string, string | Uint8Array>;
  /** Files or folders of this machine, by their path in the image. */
  copies?: Record<string, string>;
  /** Programs of this machine, which go to `/usr/local/bin` and bring their libraries. */
  programs?: string[];
  command?: string[];
  /** Root by default. */
  user?: string;
}

export interface Blob {
  mediaType: string;
  digest: string;
  bytes: Buffer;
}

/** An OCI image of one layer. The same spec gives the same digest. */
export interface Image {
  manifest: Blob;
  config: Blob;
  layer: Blob;
}

const OCI = 'application/vnd.oci.image';
const REPRODUCIBLE = ['--sort=name', '--mtime=@0', '--owner=0', '--group=0', '--numeric-owner'];

/** `dir` is a folder to work under. */
export async function buildImage(dir: string, spec: ImageSpec): Promise<Image> {
  const tar = await inFolder(dir, async (work) => {
    const root = join(work, 'root');
    await fillRoot(root, spec);
    // Whatever the umask, every user of the image may read it.
    await run(['tar', ...REPRODUCIBLE, '--mode=a+rX', '-C', root, '-cf', `${root}.tar`, '.']);
    return readFile(`${root}.tar`);
  });
  const layer = blob(`${OCI}.layer.v1.tar`, tar);
  const config = jsonBlob(`${OCI}.config.v1+json`, {
    os: 'linux',
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    config: {
      Cmd: spec.command ?? ['sh'],
      User: spec.user,
      Env: ['PATH=/usr/local/bin:/usr/bin:/bin'],
    },
    rootfs: { type: 'layers', diff_ids: [layer.digest] },
    history: [{ created_by: 'test' }],
  });
  const mediaType = `${OCI}.manifest.v1+json`;
  const manifest = jsonBlob(mediaType, {
    schemaVersion: 2,
    mediaType,
    config: descriptor(config),
    layers: [descriptor(layer)],
  });
  return { manifest, config, layer };
}

/** Writes an image as an archive for containerd, or for buildah's `oci-archive:`. */
export function writeArchive(file: string, name: string, image: Image): Promise<void> {
  return inFolder(dirname(file), async (work) => {
    const annotations = {
      'io.containerd.image.name': name,
      'org.opencontainers.image.ref.name': name,
    };
    const index = { schemaVersion: 2, manifests: [{ ...descriptor(image.manifest), annotations }] };
    await put(join(work, 'index.json'), JSON.stringify(index));
    await put(join(work, 'oci-layout'), JSON.stringify({ imageLayoutVersion: '1.0.0' }));
    for (const { digest, bytes } of [image.manifest, image.config, image.layer]) {
      await put(join(work, 'blobs', ...digest.split(':')), bytes);
    }
    await run(['tar', '-C', work, '-cf', file, 'oci-layout', 'index.json', 'blobs']);
  });
}

async function fillRoot(root: string, { files = {}, copies = {}, programs = [] }: ImageSpec) {
  const busybox = await programPath('busybox');
  await addProgram(root, busybox, '/bin');
  for (const applet of (await run([busybox, '--list'])).trim().split('\n')) {
    if (applet !== 'busybox') await symlink('busybox', join(root, 'bin', applet));
  }
  for (const folder of ['usr/bin', 'tmp']) await mkdir(join(root, folder), { recursive: true });
  await symlink('../../bin/env', join(root, 'usr/bin/env'));
  await chmod(join(root, 'tmp'), 0o1777);
  await put(join(root, 'etc/passwd'), 'root:x:0:0::/:/bin/sh\n');
  await put(join(root, 'etc/group'), 'root:x:0:\n');

  for (const program of programs) await addProgram(root, program, '/usr/local/bin');
  for (const [path, source] of Object.entries(copies)) {
    await cp(source, join(root, path), { recursive: true, verbatimSymlinks: true });
  }
  for (const [path, content] of Object.entries(files)) await put(join(root, path), content);
}

async function addProgram(root: string, program: string, folder: string) {
  await cp(program, join(root, folder, basename(program)), { dereference: true });
  // ldd fails on a static program.
  const linked = await run(['ldd', program]).catch(() => '');
  for (const library of linked.match(/\/\S+/g) ?? []) {
    // A conda-forge program looks for its libraries relative to itself.
    const place = library.replace(`${dirname(program)}/../`, `${folder}/../`);
    await cp(library, join(root, place), { dereference: true });
  }
}

async function put(path: string, content: string | Uint8Array) {
  const isScript = typeof content === 'string' && content.startsWith('#!');
  await mkdir(dirname(path), { recursive: true });
  // Writing through a command's link would replace busybox itself.
  await rm(path, { force: true });
  await writeFile(path, content, { mode: isScript ? 0o755 : 0o644 });
}

async function inFolder<T>(parent: string, action: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(parent, 'image-'));
  try {
    return await action(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function blob(mediaType: string, bytes: Buffer): Blob {
  return { mediaType, digest: `sha256:${createHash('sha256').update(bytes).digest('hex')}`, bytes };
}

function jsonBlob(mediaType: string, value: object): Blob {
  return blob(mediaType, Buffer.from(JSON.stringify(value)));
}

function descriptor({ mediaType, digest, bytes }: Blob) {
  return { mediaType, digest, size: bytes.length };
}
