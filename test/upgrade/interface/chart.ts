import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, parseAllDocuments } from 'yaml';
import { helmAlone } from '../../chart/helm.ts';
import { scratchDir } from '../../support/scratch.ts';
import type { Build } from '../release.ts';
import { schemaFacts } from './schema.ts';

const chartOf = ({ root }: Build) => join(root, 'charts/pilotlight');

/** Lists the values that a build's chart takes, and their defaults. */
export function valueFacts(build: Build): string[] {
  const read = (name: string) => parse(readFileSync(join(chartOf(build), name), 'utf8'));
  return [
    ...schemaFacts('values', read('values.schema.json'), 'input'),
    ...defaultFacts('values', read('values.yaml')),
  ];
}

/** The tag of the image that a build's chart runs by default. */
export function imageTag(build: Build): string {
  return parse(readFileSync(join(chartOf(build), 'Chart.yaml'), 'utf8')).appVersion;
}

function defaultFacts(path: string, value: unknown): string[] {
  if (value?.constructor !== Object) return [`${path} defaults to ${JSON.stringify(value)}`];
  return Object.entries(value).flatMap(([key, one]) => defaultFacts(`${path}.${key}`, one));
}

/**
 * Lists the objects that a build's chart makes from one of the release's files of values, with
 * their selectors, since `helm upgrade` cannot change a Deployment's.
 */
export async function objectFacts(build: Build, release: Build, file: string): Promise<string[]> {
  const values = `--values=${join(chartOf(release), file)}`;
  // As with `helm upgrade --reuse-values`, the defaults are the release's too.
  const chart = scratchDir();
  cpSync(chartOf(build), chart, { recursive: true });
  cpSync(join(chartOf(release), 'values.yaml'), join(chart, 'values.yaml'));
  const text = await helmAlone('template', 'pilotlight', chart, values);
  return parseAllDocuments(text)
    .flatMap((document) => document.toJS() ?? [])
    .map(
      ({ kind, metadata, spec }) => `${kind}/${metadata.name} ${JSON.stringify(spec?.selector)}`,
    );
}
