/** The text of an Ignition config that writes the given files. */
export function configWith(files: Record<string, string>, version = '3.2.0', rest: object = {}) {
  const entries = Object.entries(files).map(([path, text]) => ({
    path,
    mode: 0o644,
    contents: { source: `data:;base64,${Buffer.from(text).toString('base64')}` },
  }));
  return JSON.stringify({ ignition: { version }, storage: { files: entries }, ...rest });
}

/** The files that a payload would write, if none is compressed. */
export function filesIn(payload: string | Buffer): Record<string, string> {
  const files: { path: string; contents: { source: string } }[] = JSON.parse(`${payload}`).storage
    .files;
  const decode = (source: string) => {
    const [type, data] = source.split(/,(.*)/s);
    return type.endsWith(';base64')
      ? Buffer.from(data, 'base64').toString()
      : decodeURIComponent(data);
  };
  return Object.fromEntries(files.map(({ path, contents }) => [path, decode(contents.source)]));
}

/** `saying` makes a config that writes one word to a file. `wordIn` reads it back. */
export const saying = (word: string) => configWith({ '/etc/word': word });
export const wordIn = (payload: string | Buffer) => filesIn(payload)['/etc/word'];

/** A config of 16 MB, which is more than the kernel buffers for a client that does not read. */
export const hugeConfig = () => configWith({ '/etc/huge': 'x'.repeat(12_000_000) });
