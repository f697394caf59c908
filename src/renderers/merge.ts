import { createHash } from 'node:crypto';
import { asBuffer } from '../base/bytes.ts';
import type { LocalFiles, TreeEntry } from '../ignition/butane/local-files.ts';
import { type ConfigEngine, errorLine, TaskContext, warningLines } from '../ignition/engine.ts';
import { type ConfigFile, mayNameRole } from '../ignition/folder.ts';
import type { MergeSource } from '../pools/source.ts';
import { type Renderer, RenderError, renderKey } from '../render/renderer.ts';

export const REVISION = 'merge 2';

/** Merges Ignition configs and MachineConfigs in this process. */
export function mergeRenderer(engine: Pick<ConfigEngine, 'composePayload'>): Renderer<MergeSource> {
  return {
    plan(source) {
      const { files } = source;
      const options = optionsOf(source);
      return {
        key: keyOf(files, options),
        cost: 'local',
        async *render(signal, { pool } = {}) {
          yield { name: 'merge' };
          const context = new TaskContext(pool, signal);
          const { payload, findings } = await engine.composePayload(files, options, context);
          if (!payload) {
            throw new RenderError('InvalidConfig', errorLine(findings), { permanent: true });
          }
          return { bytes: asBuffer(payload), warnings: warningLines(findings) };
        },
      };
    },
  };
}

/** The render key of a source, for a store that keeps the key in place of the files. */
export function mergeKey(source: MergeSource): string {
  return keyOf(source.files, optionsOf(source));
}

type MergeOptions = Omit<MergeSource, 'kind' | 'files'>;

function optionsOf({ files, roles, folderName, findings }: MergeSource): MergeOptions {
  // The folder's name is left out unless it selects a role, so equal folders share a render.
  const named = folderName !== undefined && mayNameRole(files, folderName);
  return { roles, folderName: named ? folderName : undefined, findings };
}

function keyOf(files: ConfigFile[], options: MergeOptions): string {
  return renderKey(REVISION, JSON.stringify(options), ...files.flatMap(keyInputsOf));
}

function keyInputsOf({ name, bytes, layer, edits, local }: ConfigFile): (string | Uint8Array)[] {
  return [JSON.stringify([name, layer, edits, local && digestOfLocal(local)]), bytes];
}

/** Uses one hash for all entries, which for a large tree is far quicker than a hash for each. */
function digestOfLocal({ files, trees }: LocalFiles): string {
  const hash = createHash('sha256');
  const add = (path: string, entry: TreeEntry): void => {
    if (entry.kind !== 'file') hash.update(JSON.stringify([path, entry]));
    else hash.update(JSON.stringify([path, entry.mode, entry.bytes.length])).update(entry.bytes);
  };
  for (const [path, file] of files) add(path, file);
  for (const [root, tree] of trees) {
    hash.update(JSON.stringify(root));
    if (tree.kind === 'unreadable') add('', tree);
    else for (const [path, entry] of tree.entries) add(path, entry);
  }
  return hash.digest('hex');
}
