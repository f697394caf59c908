import { posix } from 'node:path';
import { messageOf } from '../base/errors.ts';
import type { Finding } from '../ignition/finding.ts';
import {
  belongsToPool,
  type ConfigFile,
  isButaneName,
  isKustomizationName,
  isTemplateName,
  type MetadataEdits,
  SETTINGS_FILE,
  stemOf,
} from '../ignition/folder.ts';
import { conversionsIn } from '../ignition/inputs/converted.ts';
import type { Inspection } from '../ignition/inspect.ts';
import { MAX_DEPTH } from '../ignition/limits.ts';
import { type Candidate, embedLocalFiles } from './embed-files.ts';
import type { FolderEntry, FolderSettings, PoolReader } from './pool-reader.ts';
import { unusedFileWarnings } from './unused-files.ts';

/** Overlays that share bases can multiply a few files into any number. */
const MAX_RESOURCES = 10_000;

export interface CollectedFiles {
  files: ConfigFile[];
  templates: ConfigFile[];
  /** What is wrong with the layout, and which configs it leaves out. */
  findings: Finding[];
}

/** What a file takes over from the folders that lead to it. */
interface Context {
  /** The folders that are being read, outermost first. */
  chain: string[];
  layer: number;
  filesDir?: string | undefined;
  edits?: MetadataEdits | undefined;
}

/**
 * Decides which files make up a pool, and in which order: its includes, then its own folder, where
 * a kustomization chooses among the manifests. Rejects if a file that is needed cannot be read.
 */
export async function collectFiles(
  reader: PoolReader,
  settings: FolderSettings,
): Promise<CollectedFiles> {
  const { roles } = settings;
  const collector = new Collector(reader);
  await collector.addFolder('.', settings, { chain: [], layer: 0 });
  const { files, embedded } = await embedLocalFiles([...collector.candidates.values()], reader);
  const used = new Set([...collector.used, ...embedded]);
  const warnings = await unusedFileWarnings(collector.passedOver, used, reader);
  const isTemplate = ({ name }: ConfigFile): boolean => isTemplateName(posix.basename(name));
  return {
    files: files.filter((file) => !isTemplate(file)),
    templates: files.filter(isTemplate).map((file) => ({ ...file, ...(roles && { roles }) })),
    findings: [...collector.findings, ...warnings],
  };
}

/** Reads the templates that lie directly in a folder, which is all that a url pool can have. */
export async function collectTemplates(reader: PoolReader): Promise<ConfigFile[]> {
  const collector = new Collector(reader);
  await collector.addTemplates('.', { chain: [], layer: 0 });
  return (await embedLocalFiles([...collector.candidates.values()], reader)).files;
}

class Collector {
  /** A file that is reached twice is merged once, in its first place. */
  readonly candidates = new Map<string, Candidate>();
  readonly findings: Finding[] = [];
  /** The files and folders that something has asked for. */
  readonly used = new Set<string>();
  /** The subfolders and unlisted configs of the folders that were read. */
  readonly passedOver: FolderEntry[] = [];
  readonly #reader: PoolReader;
  readonly #included = new Set<string>();
  #layers = 0;
  #resources = 0;

  constructor(reader: PoolReader) {
    this.#reader = reader;
  }

  /** Adds the pool's folder or an included one, after whatever that folder includes. */
  async addFolder(folder: string, settings: FolderSettings, outer: Context): Promise<void> {
    const at = (key: string) => `${posix.join(folder, SETTINGS_FILE)}: ${key}`;
    let { filesDir } = outer;
    if (settings.filesDir !== undefined) {
      filesDir = await this.#findFolder(pathFrom(folder, settings.filesDir)).catch(
        failAt(at('filesDir')),
      );
      this.used.add(filesDir);
    }
    const context = { ...outer, chain: [...outer.chain, folder], filesDir };
    for (const path of settings.include ?? []) {
      await this.#include(pathFrom(folder, path), context).catch(failAt(at('include')));
    }

    context.layer = this.#layers++;
    const names = await this.#listConfigs(folder);
    const kustomization = await this.#kustomizationAmong(names);
    if (kustomization) await this.#addResources(folder, kustomization, context);
    for (const name of names.filter((one) => !kustomization || !this.used.has(one))) {
      if (!kustomization || (await this.#needsNoListing(name, names)))
        await this.#add(name, context);
      else this.passedOver.push({ name, isFolder: false });
    }
    const templates = await this.addTemplates(folder, context);
    if (names.length + templates === 0 && folder !== '.' && !settings.include?.length) {
      const message = 'is included, but has no config directly in it';
      this.findings.push({ severity: 'warning', code: 'empty-include', message, file: folder });
    }
  }

  /** Resolves to the number of templates in the folder. */
  async addTemplates(folder: string, context: Context): Promise<number> {
    const entries = await this.#reader.list(folder);
    const templates = entries.filter(({ name, isFolder }) => !isFolder && isTemplateName(name));
    for (const { name } of templates) await this.#add(posix.join(folder, name), context);
    return templates.length;
  }

  async #include(path: string, context: Context): Promise<void> {
    const { name, isFolder } = await this.#findConfigs(path);
    if (!isFolder) return this.#add(name, { ...context, layer: this.#layers++ });
    refuseCycle(name, context.chain);
    if (this.#included.has(name)) return;
    this.#included.add(name);
    await this.addFolder(name, await this.#reader.settings(name), context);
  }

  async #addResources(
    folder: string,
    { resources, edits, findings }: NonNullable<Inspection['kustomization']>,
    outer: Context,
  ): Promise<void> {
    this.findings.push(...findings);
    const context = { ...outer, edits: combineEdits(edits, outer.edits) };
    for (const { path, position } of resources) {
      if (++this.#resources > MAX_RESOURCES) {
        throw new Error(`the kustomizations list more than ${MAX_RESOURCES} resources`);
      }
      const { file = '', line = 1, column = 1 } = position;
      await this.#addResource(pathFrom(folder, path), context).catch(
        failAt(`${file}:${line}:${column}: resources`),
      );
    }
  }

  async #addResource(path: string, context: Context): Promise<void> {
    const { name, isFolder } = await this.#findConfigs(path);
    if (!isFolder) return this.#add(name, context);
    refuseCycle(name, context.chain);
    const names = await this.#listConfigs(name);
    const kustomization = await this.#kustomizationAmong(names);
    if (!kustomization) throw new Error(`${name}: holds no valid kustomization.yaml`);
    await this.#addResources(name, kustomization, { ...context, chain: [...context.chain, name] });
    for (const other of names) this.passedOver.push({ name: other, isFolder: false });
  }

  async #add(name: string, { layer, edits, filesDir }: Context): Promise<void> {
    this.used.add(name);
    const key = JSON.stringify([name, edits]);
    if (this.candidates.has(key)) return;
    const read = await this.#reader.config(name);
    const file = { ...read, ...(layer > 0 && { layer }), ...(edits && { edits }) };
    this.candidates.set(key, { file, filesDir: filesDir ?? posix.dirname(name) });
  }

  async #listConfigs(folder: string): Promise<string[]> {
    this.used.add(folder);
    const names: string[] = [];
    for (const { name, isFolder } of await this.#reader.list(folder)) {
      const path = posix.join(folder, name);
      if (isFolder) this.passedOver.push({ name: path, isFolder });
      else if (belongsToPool(name)) names.push(path);
    }
    return names;
  }

  async #kustomizationAmong(names: string[]): Promise<Inspection['kustomization']> {
    const name = names.find((one) => isKustomizationName(posix.basename(one)));
    if (name === undefined) return undefined;
    const { kustomization } = await this.#reader.inspect(await this.#reader.config(name));
    if (kustomization) this.used.add(name);
    return kustomization;
  }

  /** kustomize takes only Kubernetes objects, so Ignition and Butane beside it count unlisted. */
  async #needsNoListing(name: string, siblings: string[]): Promise<boolean> {
    if (/\.ign$/i.test(name)) return true;
    if (!isButaneName(name)) {
      return (await this.#reader.inspect(await this.#reader.config(name))).isNodeConfig;
    }
    // A Butane file shares the fate of the config that it was converted to.
    const namesakes = siblings.filter((one) => stemOf(one) === stemOf(name));
    const files = await Promise.all(namesakes.map((one) => this.#reader.config(one)));
    const converted = conversionsIn(files).get(name)?.name;
    return !converted || this.used.has(converted) || this.#needsNoListing(converted, []);
  }

  /** Merged as a file, a kustomization would give none of what it lists. */
  async #findConfigs(path: string): Promise<FolderEntry> {
    const entry = await this.#reader.find(path);
    if (!entry.isFolder && (await this.#kustomizationAmong([entry.name]))) {
      throw new Error(`${path}: is a kustomization; name its folder instead`);
    }
    return entry;
  }

  async #findFolder(path: string): Promise<string> {
    const { name, isFolder } = await this.#reader.find(path);
    if (!isFolder) throw new Error(`${path}: not a folder`);
    return name;
  }
}

function pathFrom(folder: string, written: string): string {
  return posix.isAbsolute(written) ? written : posix.join(folder, written);
}

function failAt(place: string): (error: unknown) => never {
  return (error) => {
    throw new Error(`${place}: ${messageOf(error)}`, { cause: error });
  };
}

function refuseCycle(folder: string, chain: string[]): void {
  if (chain.includes(folder)) {
    const cycle = [...chain.slice(chain.indexOf(folder)), folder];
    throw new Error(`a cycle: ${cycle.join(' > ')}`);
  }
  if (chain.length >= MAX_DEPTH) throw new Error(`nested more than ${MAX_DEPTH} levels deep`);
}

/** kustomize applies the outer kustomization's edits last. Gives undefined if there are none. */
function combineEdits(inner: MetadataEdits, outer?: MetadataEdits): MetadataEdits | undefined {
  const namePrefix = (outer?.namePrefix ?? '') + inner.namePrefix;
  const nameSuffix = inner.nameSuffix + (outer?.nameSuffix ?? '');
  const role = outer?.role ?? inner.role;
  return namePrefix || nameSuffix || role ? { namePrefix, nameSuffix, role } : undefined;
}
