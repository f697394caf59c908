import type { Files } from '../inputs/manifests.ts';

/** This is a little under the 1 MiB that a Secret can hold. */
const MAX_BYTES_PER_SECRET = 1_000_000;
const PART_DIGITS = 4;

/** The content of one of the Secrets that carry a pod's input files. */
export interface InputSecret {
  name: string;
  /** `path` is `<file>/<number>`. A file is its parts, joined in the order of their paths. */
  parts: { key: string; path: string; bytes: Uint8Array }[];
}

/** Packs files into as few Secrets as hold them, cutting a file where a Secret is full. */
export function packFiles(files: Files, baseName: string): InputSecret[] {
  const inputSecrets: InputSecret[] = [];
  let parts: InputSecret['parts'] = [];
  let room = 0;
  for (const [file, content] of files) {
    // An empty file still has one part.
    for (let offset = 0, index = 0; index === 0 || offset < content.length; index++) {
      if (room === 0) {
        parts = [];
        room = MAX_BYTES_PER_SECRET;
        inputSecrets.push({ name: `${baseName}-${inputSecrets.length}`, parts });
      }
      const bytes = content.subarray(offset, offset + room);
      const number = String(index).padStart(PART_DIGITS, '0');
      parts.push({ key: `${file}.${number}`, path: `${file}/${number}`, bytes });
      offset += bytes.length;
      room -= bytes.length;
    }
  }
  return inputSecrets;
}

/** The Secret and key that hold a file. The file must be packed whole, as small first ones are. */
export function locateFile(
  inputSecrets: InputSecret[],
  file: string,
): { name: string; key: string } {
  const [place, ...more] = inputSecrets.flatMap(({ name, parts }) =>
    parts.filter(({ path }) => path.startsWith(`${file}/`)).map(({ key }) => ({ name, key })),
  );
  if (place && more.length === 0) return place;
  throw new Error(`input file ${file} is not in exactly one Secret`);
}
