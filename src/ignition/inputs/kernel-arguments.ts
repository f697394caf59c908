import { decode } from '../decode.ts';
import type { Report } from '../diagnostics.ts';
import type { Config } from '../schema.ts';
import { list, string } from '../shape.ts';
import { NEWEST_SPEC } from '../spec.ts';
import { LOCATION, locationOf, type SourceLocation } from '../syntax/source-location.ts';
import { textOf } from '../syntax/tree.ts';

/** Holds a MachineConfig's arguments with their repeats, which a cluster keeps and Ignition drops. */
const AS_WRITTEN = Symbol('as written');
type Arguments = Config['kernelArguments'] & { [AS_WRITTEN]?: Argument[] };

interface Argument {
  text: string;
  location: SourceLocation;
  /** The name of the MachineConfig that has the argument, if one does. */
  owner?: string;
}

/** Converts a MachineConfig's `spec.kernelArguments`. */
export function readKernelArguments(document: SourceLocation, report: Report): Config | undefined {
  const location = document.at('spec', 'kernelArguments');
  const owner = textOf(document.at('metadata', 'name').tree) ?? '';
  const written = (decode(list(string), location, NEWEST_SPEC, report) ?? [])
    .map((text, index) => ({ text, location: location.at(index), owner }))
    .filter(({ text }) => text);
  const shouldExist = new Set<string>();
  for (const { text, location: at } of written) {
    const message = 'is repeated, and Ignition sets an argument only once';
    if (shouldExist.has(text)) report.warn(at, 'repeated-argument', message);
    shouldExist.add(text);
  }
  if (shouldExist.size === 0) return undefined;
  const kernelArguments: Arguments = {
    [LOCATION]: location,
    [AS_WRITTEN]: written,
    shouldExist: [...shouldExist],
  };
  return { ignition: { version: '3.3.0' }, kernelArguments };
}

/**
 * Makes the merged arguments mean what they would in a cluster, although each is left only once.
 * Where no order of them can, it reports an error.
 */
export function settleRepeatedArguments(merged: Config, configs: Config[], report: Report): void {
  const { kernelArguments } = merged;
  if (!kernelArguments?.shouldExist) return;
  const kept = new Set(kernelArguments.shouldExist);
  const written = configs.flatMap(argumentsOf).filter(({ text }) => kept.has(text));
  const repeats = repeatsAmong(written);
  if (repeats.size === 0) return;

  // For most arguments the last value wins, so a repeat that has the last word moves to the end.
  const firsts = new Map(written.toReversed().map((argument) => [argument.text, argument]));
  const inCluster = written.filter((one) => repeats.has(one) || firsts.get(one.text) === one);
  for (const { text } of overriddenAmong(inCluster, kept)) {
    kept.delete(text);
    kept.add(text);
  }
  kernelArguments.shouldExist = [...kept];
  for (const argument of overriddenAmong(inCluster, kept)) {
    const message =
      'is overridden by a repeated entry, which Ignition sets only once; ' +
      'write each argument as an entry of its own';
    report.error(argument.location, 'repeated-argument', message);
  }

  const wanted = hugePagesOf(written.map(({ text }) => text));
  const actual = hugePagesOf([...kept]);
  if ([...wanted].every(([size, count]) => actual.get(size) === count)) return;
  for (const [repeat, first] of repeats) {
    if (!isAboutHugePages(repeat.text)) continue;
    const message =
      `${nameOf(repeat)} repeats this argument of ${nameOf(first)}, and Ignition sets it only ` +
      'once, which changes the huge pages; write each size and its count as one entry';
    report.error(repeat.location, 'repeated-argument', message);
  }
}

function argumentsOf(config: Config): Argument[] {
  const section: Arguments = config.kernelArguments ?? {};
  const locate = (text: string, index: number) => ({
    text,
    location: locationOf(section, 'shouldExist', index),
  });
  return section[AS_WRITTEN] ?? section.shouldExist?.map(locate) ?? [];
}

/** Maps each repeat in a MachineConfig to the first use. Among Ignition configs, a union is right. */
function repeatsAmong(written: Argument[]): Map<Argument, Argument> {
  const firsts = new Map<string, Argument>();
  const repeats = new Map<Argument, Argument>();
  for (const argument of written) {
    const first = firsts.get(argument.text);
    if (!first) firsts.set(argument.text, argument);
    else if (argument.owner !== undefined) repeats.set(argument, first);
  }
  return repeats;
}

/** Finds the entries that should give some argument its last value, but do not in `kept`. */
function overriddenAmong(written: Argument[], kept: Set<string>): Set<Argument> {
  const lastKept = new Map([...kept].flatMap(wordsOf).map((word) => [keyOf(word), word]));
  const lastWritten = new Map(
    written.flatMap((entry) => wordsOf(entry.text).map((word) => [keyOf(word), { word, entry }])),
  );
  const overridden = [...lastWritten]
    .filter(([key, { word }]) => lastKept.get(key) !== word && !isAboutHugePages(word))
    .map(([, { entry }]) => entry);
  return new Set(overridden);
}

/** An entry may hold several arguments, and an argument may have spaces inside quotes. */
function wordsOf(entry: string): string[] {
  return entry.match(/(?:"[^"]*"?|[^\s"]+)+/g) ?? [];
}

/** The kernel does not tell `-` from `_` in an argument's name. */
function keyOf(argument: string): string {
  return argument.replace(/=.*/s, '').replaceAll('-', '_');
}

function isAboutHugePages(argument: string): boolean {
  return /(^|\s)(default_)?hugepages/.test(argument);
}

/** Gives the count of pages for each size. A count belongs to the size that comes before it. */
function hugePagesOf(entries: string[]): Map<string, string> {
  const counts = new Map<string, string>();
  let size = '';
  for (const word of entries.flatMap(wordsOf)) {
    const [key, value = ''] = word.split('=');
    if (key === 'hugepagesz' || key === 'default_hugepagesz') size = value;
    if (key === 'hugepages') counts.set(size, value);
  }
  return counts;
}

function nameOf({ owner, location }: Argument): string {
  const isName = owner && !location.isSecret && /^[\w.-]{1,253}$/.test(owner);
  return isName ? owner : (location.locate().file ?? 'a config');
}
