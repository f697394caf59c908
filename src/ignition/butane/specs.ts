import type { Report } from '../diagnostics.ts';
import { compareSpecs, type Spec } from '../spec.ts';
import type { SourceLocation } from '../syntax/source-location.ts';
import { textOf } from '../syntax/tree.ts';

export type Variant = 'fcos' | 'flatcar' | 'openshift' | 'r4e' | 'fiot';

/** A stable Butane spec. Nearly all of its fields and sugar follow from its Ignition spec. */
export interface ButaneSpec {
  variant: Variant;
  version: string;
  minor: number;
  ignition: Spec;
  /** Whether the system has the partitions of CoreOS. */
  isCoreOs: boolean;
  hasBootDevice: boolean;
}

type Versions = [major: number, firstMinor: number, lastMinor: number, ignition: Spec];

const VERSIONS: Record<Variant, Versions[]> = {
  fcos: [
    [1, 0, 0, '3.0.0'],
    [1, 1, 1, '3.1.0'],
    [1, 2, 3, '3.2.0'],
    [1, 4, 4, '3.3.0'],
    [1, 5, 5, '3.4.0'],
    [1, 6, 6, '3.5.0'],
    [1, 7, 7, '3.6.0'],
  ],
  flatcar: [
    [1, 0, 0, '3.3.0'],
    [1, 1, 1, '3.4.0'],
  ],
  openshift: [
    [4, 8, 13, '3.2.0'],
    [4, 14, 18, '3.4.0'],
    [4, 19, 22, '3.5.0'],
  ],
  r4e: [
    [1, 0, 0, '3.3.0'],
    [1, 1, 1, '3.4.0'],
  ],
  fiot: [[1, 0, 0, '3.4.0']],
};

/** Each variant's specs, oldest first. */
export const BUTANE_SPECS: ReadonlyMap<string, ButaneSpec[]> = new Map(
  Object.entries(VERSIONS).map(([variant, rows]) => [
    variant,
    rows.flatMap((row) => specsOf(variant as Variant, row)),
  ]),
);

function specsOf(variant: Variant, [major, first, last, ignition]: Versions): ButaneSpec[] {
  const isCoreOs = variant === 'fcos' || variant === 'openshift';
  return Array.from({ length: last - first + 1 }, (_, index) => {
    const minor = first + index;
    const hasBootDevice = variant === 'openshift' || (variant === 'fcos' && minor >= 3);
    return { variant, version: `${major}.${minor}.0`, minor, ignition, isCoreOs, hasBootDevice };
  });
}

/** Whether a Butane spec translates to the Ignition spec `since` or a later one. */
export function reaches({ ignition }: ButaneSpec, since: Spec): boolean {
  return compareSpecs(ignition, since) >= 0;
}

/** Finds the spec that a document's `variant` and `version` name, or reports why there is none. */
export function specOf(document: SourceLocation, report: Report): ButaneSpec | undefined {
  const [variantAt, versionAt] = [document.at('variant'), document.at('version')];
  const variant = exactText(document, 'variant') ?? '';
  const specs = BUTANE_SPECS.get(variant);
  if (!specs) {
    const known = `must be one of ${[...BUTANE_SPECS.keys()].join(', ')}`;
    const message = variant === 'rhcos' ? 'was removed from Butane; use openshift' : known;
    report.error(variantAt, 'unknown-variant', variant ? message : `is missing, and ${known}`);
    return undefined;
  }
  const spec = specs.find(({ version }) => version === exactText(document, 'version'));
  if (!spec) {
    const range = [...new Set([specs.at(0)?.version, specs.at(-1)?.version])].join(' to ');
    const message = `must be a stable ${variant} spec (${range}), with all three numbers`;
    report.error(versionAt, 'unknown-version', message);
  }
  return spec;
}

/** Butane's keys match only in their exact case, unlike those that `at` finds. */
function exactText({ tree }: SourceLocation, wanted: string): string | undefined {
  const members = tree?.kind === 'object' ? tree.members : [];
  return textOf(members.find(({ key }) => key === wanted)?.value);
}
