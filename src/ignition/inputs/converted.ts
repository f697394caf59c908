import type { Report } from '../diagnostics.ts';
import { type ConfigFile, isButaneName, stemOf } from '../folder.ts';
import { SourceLocation } from '../syntax/source-location.ts';
import { decodeText } from '../text.ts';

const IGNITION_KEY = /(^|[{,])[ \t]*["']?ignition["']?\s*:/im;
const MACHINE_CONFIG_KIND = /\bkind["']?\s*:\s*["']?MachineConfig(List)?\b/;

/** Finds, by a Butane file's name, the config of the same name that it was converted to. */
export function conversionsIn(files: ConfigFile[]): Map<string, ConfigFile> {
  const sources = files.filter(({ name }) => isButaneName(name));
  const stems = new Set(sources.map(({ name }) => stemOf(name)));
  const outputs = files.filter((file) => stems.has(stemOf(file.name)) && mayBeConverted(file));
  const byStem = new Map(outputs.map((file) => [stemOf(file.name), file]));
  return new Map(
    sources.flatMap(({ name }) => {
      const output = byStem.get(stemOf(name));
      return output ? [[name, output] as const] : [];
    }),
  );
}

/** Leaves out each Butane file that was converted, and warns if it has changed since. */
export function withoutConverted(files: ConfigFile[], report: Report): ConfigFile[] {
  const conversions = conversionsIn(files);
  for (const { name, modifiedAtMs = 0 } of files) {
    const converted = conversions.get(name);
    if (converted && modifiedAtMs > (converted.modifiedAtMs ?? Infinity)) {
      const advice = 'delete that file, or run `butane` again';
      const message = `is newer than ${converted.name}, which is what is used; ${advice}`;
      report.warn(SourceLocation.ofFile(name), 'butane-newer', message);
    }
  }
  return files.filter(({ name }) => !conversions.has(name));
}

/** A `proxy.yaml` beside `proxy.bu` may instead be a file that it embeds, or more Butane. */
function mayBeConverted({ name, bytes }: ConfigFile): boolean {
  if (isButaneName(name)) return false;
  if (/\.ign$/i.test(name)) return true;
  const text = decodeText(bytes) ?? '';
  return (IGNITION_KEY.test(text) || MACHINE_CONFIG_KIND.test(text)) && !/^variant:/m.test(text);
}
