import { posix } from 'node:path';
import { type LocalReferences, localReferences } from './butane/references.ts';
import { Diagnostics } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import { type ConfigFile, isKustomizationName } from './folder.ts';
import { readDocuments } from './inputs/files.ts';
import { type Kustomization, readKustomization } from './kustomization.ts';
import { childOf } from './syntax/tree.ts';

/** What must be known about a file in order to decide which other files a pool needs. */
export interface Inspection {
  kustomization?: Kustomization & { findings: Finding[] };
  embeds: LocalReferences;
  /** Whether the file holds Ignition or Butane, which a kustomization has no way to list. */
  isNodeConfig: boolean;
}

/** Parses a file, so the server runs this on a worker thread. */
export function inspectFile(file: ConfigFile): Inspection {
  const diagnostics = new Diagnostics();
  const kustomization =
    isKustomizationName(posix.basename(file.name)) && readKustomization(file, diagnostics);
  return {
    ...(kustomization && { kustomization: { ...kustomization, findings: diagnostics.findings() } }),
    embeds: localReferences(file),
    isNodeConfig: readDocuments(file, new Diagnostics()).some(
      ({ tree }) => childOf(tree, 'ignition') ?? childOf(tree, 'variant'),
    ),
  };
}
