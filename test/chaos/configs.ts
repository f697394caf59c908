import { createHash } from 'node:crypto';
import { configWith } from '../support/configs.ts';
import { templateOf } from '../support/machines.ts';
import type { Edit } from './target.ts';

export const TEMPLATE_NAME = '50-own.bu.tpl';

/** Text that stays large when it is compressed. */
export function paddingOf(bytes: number): string {
  return createHash('shake256', { outputLength: bytes / 2 }).digest('hex');
}

/** A config that is `broken` is valid JSON, but would send a node into emergency mode. */
export function ignitionFor({ motd, broken }: Edit): string {
  return configWith({ '/etc/motd': motd, ...(broken && { 'not/absolute': '' }) });
}

/** What a machine finds in `/etc/own`. It names the version of the template that wrote it. */
export function ownText(pool: string, version: number, machine: string, address: string): string {
  return `${pool} ${version} ${machine} ${address}`;
}

/** `column` is the inventory's column for the address. */
export function templateFor(pool: string, version: number, column = 'address'): string {
  return templateOf(ownText(pool, version, '{{.name}}', `{{.${column}}}`));
}
