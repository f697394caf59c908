import type { ConfigFile } from '../ignition/folder.ts';
import type {
  CheckInSetting,
  MergeSource,
  PublishMode,
  Source,
  UnloadedSource,
} from '../pools/source.ts';
import { mergeKey } from '../renderers/merge.ts';

/** Files up to this size together cost less to keep than to read again. */
const MAX_KEPT_BYTES = 32 * 1024;

/** Drops the files of a large merge source, which `read` gives again. Other sources stay whole. */
export function unloadIfLarge(source: Source, read: () => Promise<Source>): Source {
  if (source.kind !== 'merge' || sizeOf(source.files) <= MAX_KEPT_BYTES) return source;
  return new UnloadedFiles(source, read);
}

/** The reader is private, so that two of these are deeply equal if their other fields are. */
class UnloadedFiles implements UnloadedSource {
  readonly kind = 'unloaded';
  readonly key: string;
  readonly templates: ConfigFile[] | undefined;
  readonly checkIn: CheckInSetting | undefined;
  readonly publish: PublishMode | undefined;
  readonly #read: () => Promise<Source>;

  constructor(source: MergeSource, read: () => Promise<Source>) {
    this.key = mergeKey(source);
    this.templates = source.templates;
    this.checkIn = source.checkIn;
    this.publish = source.publish;
    this.#read = read;
  }

  load(): Promise<Source> {
    return this.#read();
  }
}

function sizeOf(files: ConfigFile[]): number {
  const embedded = files.flatMap(({ local }) => [
    ...(local?.files.values() ?? []),
    ...[...(local?.trees.values() ?? [])].flatMap((tree) =>
      tree.kind === 'tree' ? [...tree.entries.values()] : [],
    ),
  ]);
  return [...files, ...embedded].reduce(
    (sum, one) => sum + ('bytes' in one ? one.bytes.length : 0),
    0,
  );
}
