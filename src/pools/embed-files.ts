import { posix } from 'node:path';
import type { LocalFiles } from '../ignition/butane/local-files.ts';
import type { LocalReferences } from '../ignition/butane/references.ts';
import { type ConfigFile, isButaneName, isTemplateName } from '../ignition/folder.ts';
import { conversionsIn } from '../ignition/inputs/converted.ts';
import { decodeText } from '../ignition/text.ts';
import type { PoolReader } from './pool-reader.ts';

/** A file that is merged, unless a Butane config turns out to embed it. */
export interface Candidate {
  file: ConfigFile;
  /** Where the file's `local` paths start, if it is Butane. */
  filesDir: string;
}

/**
 * Gives each Butane config the files that it embeds, and leaves those out of the configs. So a
 * `daemon.json` can lie beside the Butane file that puts it on a node.
 */
export async function embedLocalFiles(
  candidates: Candidate[],
  reader: PoolReader,
): Promise<{ files: ConfigFile[]; embedded: Set<string> }> {
  const conversions = conversionsIn(candidates.map(({ file }) => file));
  const convertedTo = (name: string) => conversions.get(name)?.name;

  const embedded = new Set<string>();
  const named = new Set<string>();
  const files: ConfigFile[] = [];
  for (const { file, filesDir } of candidates) {
    const mayEmbed = !convertedTo(file.name) && mentionsLocalFiles(file);
    const embeds = mayEmbed ? (await reader.inspect(file)).embeds : { files: [], trees: [] };
    for (const path of embeds.files) named.add(localName(filesDir, path, reader));
    if (embeds.files.length + embeds.trees.length === 0) files.push(file);
    else files.push({ ...file, local: await readLocalFiles(embeds, filesDir, reader, embedded) });
  }
  const isOnlyEmbedded = ({ name, local }: ConfigFile): boolean => {
    const path = posix.normalize(convertedTo(name) ?? name);
    // A tree may hold the very config that names it, and its neighbours.
    return !local && (named.has(path) || (embedded.has(path) && !isAlwaysConfig(path)));
  };
  return { files: files.filter((file) => !isOnlyEmbedded(file)), embedded };
}

function localName(filesDir: string, written: string, reader: PoolReader): string {
  const path = posix.join(filesDir, written);
  return reader.localName?.(path) ?? path;
}

/** A JSON or YAML file may be meant for a program on the node, but these formats are not. */
function isAlwaysConfig(path: string): boolean {
  return isButaneName(path) || /\.ign$/i.test(path) || isTemplateName(posix.basename(path));
}

/** Searches the text, so that a pool without such configs starts no thread to be read. */
function mentionsLocalFiles({ name, bytes }: ConfigFile): boolean {
  if (/\.ign$/i.test(name)) return false;
  const text = decodeText(bytes) ?? '';
  return text.includes('variant') && text.includes('local');
}

async function readLocalFiles(
  { files, trees }: LocalReferences,
  filesDir: string,
  reader: PoolReader,
  embedded: Set<string>,
): Promise<LocalFiles> {
  const local: LocalFiles = { files: new Map(), trees: new Map() };
  for (const path of files) {
    local.files.set(path, await reader.localFile(posix.join(filesDir, path)));
    embedded.add(localName(filesDir, path, reader));
  }
  for (const path of trees) {
    const root = posix.join(filesDir, path).replace(/(.)\/$/, '$1');
    const tree = await reader.localTree(root);
    local.trees.set(path, tree);
    embedded.add(root);
    const prefix = root === '.' ? '' : `${root}/`;
    if (tree.kind === 'tree') for (const entry of tree.entries.keys()) embedded.add(prefix + entry);
  }
  return local;
}
