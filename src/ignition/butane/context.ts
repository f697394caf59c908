import type { Budget, Report } from '../diagnostics.ts';
import type { LocalFiles } from './local-files.ts';
import type { ButaneSpec } from './specs.ts';

/** What each step of a translation knows besides the config, and where its findings go. */
export interface Context extends Report {
  spec: ButaneSpec;
  local: LocalFiles | undefined;
  budget: Budget;
}
