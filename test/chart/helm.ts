import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import { run } from '../support/child.ts';
import type { WhenDone } from '../support/lifetime.ts';
import { programPath } from '../support/programs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';

export const CHART = fileURLToPath(new URL('../../charts/pilotlight', import.meta.url));
export const HYPERSHIFT_VALUES = `--values=${join(CHART, 'values-hypershift.yaml')}`;

/** The flag that gives Helm these values. */
export function valuesFlag(values: object, whenDone?: WhenDone): string {
  const dir = writeFiles(scratchDir(whenDone), { 'values.json': JSON.stringify(values) });
  return `--values=${join(dir, 'values.json')}`;
}

/** Runs Helm with no cluster. A failure carries all that it printed. */
export async function helmAlone(...args: string[]): Promise<string> {
  const env = { PATH: process.env.PATH, HOME: scratchDir() };
  return run([await programPath('helm'), ...args], { env }).catch(withOutput);
}

export function withOutput(error: Error): never {
  throw new Error(`${error.message}\n${String(error.cause)}`);
}

/** The objects of release `pilotlight` in namespace `boot`, by `Kind/name`. */
export async function render(values: object = {}, ...flags: string[]) {
  const release = ['pilotlight', CHART, '--namespace=boot'];
  const text = await helmAlone('template', ...release, ...flags, valuesFlag(values));
  const objects = parseAllDocuments(text).flatMap((document) => {
    if (document.errors[0]) throw document.errors[0];
    return document.toJS() ?? [];
  });
  return Object.fromEntries(objects.map((one) => [`${one.kind}/${one.metadata.name}`, one]));
}
