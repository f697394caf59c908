// The rules that compare one entry with another all go by paths. This file finds the entries of a
// payload that such a rule could compare with a fragment's, so a new rule of that kind belongs here too.
import { addToGroup } from '../../base/group.ts';
import { hardLinkTarget, nodesOf } from '../rules/nodes.ts';
import { unitPaths } from '../rules/units.ts';
import type { Config } from '../schema.ts';

export interface PathIndex {
  /** For each folder that has anything below it, the path of one such node. */
  below: Map<string, string>;
  /** For each target of hard links, the paths of those links. */
  hardLinks: Map<string, string[]>;
  /** For each path that units or drop-ins are written to, the names of those units. */
  units: Map<string, string[]>;
}

/** The keys of entries that are to be validated together with a fragment. */
export interface Related {
  /** Paths that matter whichever kind of node has them. */
  nodes: string[];
  /** Paths that matter only if a file or link has them. */
  parents: string[];
  units: string[];
}

export function indexPaths({ storage, systemd }: Config): PathIndex {
  const index: PathIndex = { below: new Map(), hardLinks: new Map(), units: new Map() };
  for (const { path = '' } of nodesOf(storage)) {
    for (const parent of parentsOf(path)) index.below.set(parent, path);
  }
  for (const link of storage?.links ?? []) {
    if (link.hard) addToGroup(index.hardLinks, hardLinkTarget(link), link.path ?? '');
  }
  for (const unit of systemd?.units ?? []) {
    for (const path of unitPaths(unit)) addToGroup(index.units, path, unit.name ?? '');
  }
  return index;
}

/** The config is not merged yet, so any of its links may turn out to be a hard one. */
export function relatedTo({ storage = {}, systemd }: Config, index: PathIndex): Related {
  const { directories = [], files = [], links = [] } = storage;
  const related: Related = { nodes: [], parents: [], units: [] };
  for (const { path = '' } of nodesOf(storage)) {
    related.parents.push(...parentsOf(path));
    related.units.push(...(index.units.get(path) ?? []));
  }
  for (const { path = '' } of [...files, ...links]) {
    const child = index.below.get(path);
    if (child) related.nodes.push(child);
  }
  for (const { path = '' } of directories) {
    for (const link of index.hardLinks.get(path) ?? []) related.nodes.push(link);
  }
  for (const link of links) if (link.target) related.nodes.push(hardLinkTarget(link));
  for (const unit of systemd?.units ?? []) {
    for (const path of unitPaths(unit)) related.nodes.push(path);
  }
  return related;
}

/** Linux allows no path of this length, so the rules refuse one whatever lies above it. */
const MAX_PATH_LENGTH = 4096;

function parentsOf(path: string): string[] {
  const parents: string[] = [];
  for (let at = path.indexOf('/', 1); at > 0 && at < MAX_PATH_LENGTH;) {
    parents.push(path.slice(0, at));
    at = path.indexOf('/', at + 1);
  }
  return parents;
}
