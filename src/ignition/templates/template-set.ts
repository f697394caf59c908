import { compareText } from '../../base/compare.ts';
import { inputsOfFile, readInputs } from '../compose.ts';
import { type Budget, Diagnostics } from '../diagnostics.ts';
import type { Finding } from '../finding.ts';
import {
  type ConfigFile,
  defaultTemplateRoles,
  IN_POOL_SETTINGS,
  withoutTemplateSuffix,
} from '../folder.ts';
import type { Input } from '../inputs/kinds.ts';
import type { Config } from '../schema.ts';
import type { SourceLocation } from '../syntax/source-location.ts';
import { compileDocuments, type Fill } from './compile.ts';
import { parseTemplate } from './parse.ts';
import type { Variables } from './placeholders.ts';

/** A pool's templates, parsed once for all its machines. */
export class TemplateSet {
  readonly #templates: { file: ConfigFile; fill: Fill<SourceLocation[]> }[] = [];
  readonly #findings: Finding[];
  /** What the parsed documents count against the limits of each machine's config. */
  readonly #cost: Budget;

  constructor(files: ConfigFile[]) {
    const diagnostics = new Diagnostics();
    const { values, expandedBytes } = diagnostics.budget;
    for (const file of files.toSorted((a, b) => compareText(a.name, b.name))) {
      const parsed = parseTemplate(file, diagnostics);
      if (!parsed) continue;
      const fill = compileDocuments(parsed, diagnostics);
      this.#templates.push({ file: { ...file, name: withoutTemplateSuffix(file.name) }, fill });
    }
    this.#findings = diagnostics.findings();
    this.#cost = {
      values: values - diagnostics.budget.values,
      expandedBytes: expandedBytes - diagnostics.budget.expandedBytes,
    };
  }

  /** Fills in one machine's values, validates each config, and returns them in merge order. */
  read(variables: Variables, diagnostics: Diagnostics): Config[] {
    for (const finding of this.#findings) diagnostics.add(finding);
    diagnostics.budget.values -= this.#cost.values;
    diagnostics.budget.expandedBytes -= this.#cost.expandedBytes;
    const cannotGoOn = (): boolean => diagnostics.failed || diagnostics.isOverBudget;
    if (cannotGoOn()) return [];
    const filled = this.#templates.map(({ file, fill }) => ({
      file,
      documents: fill(variables, diagnostics),
    }));
    // A missing value would otherwise be reported again by the rules for its field.
    if (cannotGoOn()) return [];

    const inputs = filled.flatMap(({ file, documents }) =>
      inputsOfFile(file, documents, diagnostics).filter((input) =>
        isForPool(input, file, variables.pool ?? '', diagnostics),
      ),
    );
    const roles = [...new Set(inputs.flatMap(({ role }) => role ?? []))];
    return readInputs(inputs, { roles }, diagnostics);
  }
}

/**
 * Templates are often for fewer roles than the pool's other files, so the roles among them cannot
 * show which are meant. The pool's settings or its name do.
 */
function isForPool(input: Input, file: ConfigFile, pool: string, report: Diagnostics): boolean {
  const { role, location } = input;
  const roles = file.roles ?? defaultTemplateRoles(pool);
  if (role === undefined || roles.includes(role)) return true;
  const message = `skipped: this MachineConfig is for the role ${location.quote(role)}; to use it, set roles ${IN_POOL_SETTINGS}`;
  report.warn(location, 'role-skipped', message);
  return false;
}
