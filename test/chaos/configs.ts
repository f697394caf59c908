import { configWith } from '../support/configs.ts';
import type { Edit } from './target.ts';

/** A broken config is valid JSON, but would send a node into emergency mode. */
export function ignitionFor({ motd, broken }: Edit): string {
  return configWith({ '/etc/motd': motd, ...(broken && { 'not/absolute': '' }) });
}
