import type { PoolView } from '../http/admin/schemas.ts';

export type ListName = 'pools' | 'machines';

/** What the reader has chosen to see. */
export interface Choices {
  lists: Record<ListName, { filter: string; all: boolean }>;
  /** By name, for pools that were opened or closed by hand or by a new failure. */
  open: Map<string, boolean>;
  /** By number and pool, for revisions whose changes were opened or closed by hand. */
  openChanges: Map<string, boolean>;
  machineCategory?: string | undefined;
  /** The pool whose row has the focus, and so stays in the list. */
  focusedPool?: string | undefined;
}

export function newChoices(): Choices {
  const lists = { pools: { filter: '', all: false }, machines: { filter: '', all: false } };
  return { lists, open: new Map(), openChanges: new Map() };
}

export function setFilter(choices: Choices, { name, value }: HTMLInputElement): void {
  choices.lists[name as ListName].filter = value;
}

export function clearFilters(choices: Choices): void {
  for (const list of Object.values(choices.lists)) list.filter = '';
  for (const input of document.querySelectorAll('input')) input.value = '';
  choices.machineCategory = undefined;
}

export function press(choices: Choices, button: HTMLButtonElement): void {
  const { name, value, ariaExpanded, ariaPressed } = button;
  if (name === 'all') choices.lists[value as ListName].all = ariaExpanded !== 'true';
  if (name === 'pool') choices.open.set(value, ariaExpanded !== 'true');
  if (name === 'changes') choices.openChanges.set(value, ariaExpanded !== 'true');
  if (name === 'category') choices.machineCategory = ariaPressed === 'true' ? undefined : value;
}

/** Opens each pool that has a failure which it did not have before, even one closed by hand. */
export function openNewFailures(choices: Choices, before: PoolView[], after: PoolView[]): void {
  const known = new Map(before.map(({ name, failure }) => [name, failure?.message]));
  for (const { name, failure } of after) {
    if (failure && failure.message !== known.get(name)) choices.open.set(name, true);
  }
}
