import type { MachineList, MachineView } from '../http/admin/machine-schemas.ts';
import { mark, messages, type Tone } from './badges.ts';
import type { Choices } from './choices.ts';
import { type Child, html, svg } from './dom.ts';
import { line, number, someOf, when } from './format.ts';
import { listFooter, listHeader, matches, SHOWN_AT_FIRST } from './list.ts';
import { MACHINE_TONES, machineRow } from './machine-row.ts';

const STATES = Object.keys(MACHINE_TONES) as MachineView['state'][];

/** One machine of a thousand still shows in the bar. */
const MIN_SHARE = 0.006;
const UNKNOWN_SHOWN = 10;

interface Category {
  name: string;
  tone: Tone;
  has: (machine: MachineView) => boolean;
}

const BY_STATE = STATES.map((name): Category => ({
  name,
  tone: MACHINE_TONES[name],
  has: ({ state }) => state === name,
}));
const CATEGORIES: Category[] = [
  { name: 'with errors', tone: 'bad', has: hasProblem },
  ...BY_STATE,
  { name: 'outdated', tone: 'warn', has: ({ outdated }) => outdated },
];

/** Returns nothing for a server that has no inventory. */
export function machineSection(inventory: MachineList, choices: Choices, now: number): Child {
  const { machines, errors, missing, unknown } = inventory;
  if ([machines, errors, missing, unknown].every((list) => list.length === 0)) return false;
  const { filter, all } = choices.lists.machines;
  const found = machines.filter((machine) => matches(filter, searchTexts(machine)));
  const category = CATEGORIES.find(({ name }) => name === choices.machineCategory);
  const matching = found
    .filter((machine) => category?.has(machine) ?? true)
    .sort((a, b) => rank(a) - rank(b));
  const rows = matching
    .slice(0, all ? undefined : SHOWN_AT_FIRST.machines)
    .map((one) => machineRow(one, now));

  return html(
    'section.machines',
    { id: 'machines', 'aria-label': 'Machines', tabindex: -1 },
    listHeader('machines', 'Machines', machines.length, 'Filter by name, pool or address', choices),
    html(
      'div.summary',
      {},
      found.length > 0 && shareBar(found),
      html(
        'div.states',
        {},
        ...CATEGORIES.map((one) => categoryButton(one, found, one === category)),
      ),
      ...inventoryNotes(inventory, now),
    ),
    rows.length > 0 ? html('ul.rows', {}, ...rows) : html('p.nothing', {}, 'No machine matches.'),
    listFooter('machines', matching.length, choices),
  );
}

function hasProblem({ error, warning }: MachineView): boolean {
  return (error ?? warning) !== undefined;
}

function rank(machine: MachineView): number {
  return hasProblem(machine) ? -1 : STATES.indexOf(machine.state);
}

function searchTexts(machine: MachineView): (string | false | undefined)[] {
  const { name, pool, state, outdated, address, mac, uuid, error, warning } = machine;
  return [name, pool, state, outdated && 'outdated', address, mac, uuid, error, warning];
}

function shareBar(machines: MachineView[]): Element {
  let end = 0;
  const parts = BY_STATE.map(({ name, tone, has }) => {
    const share = machines.filter(has).length / machines.length;
    const width = share && Math.max(MIN_SHARE, share);
    end += width;
    return svg(`rect.${tone}`, { x: end - width, width, height: 1 }, svg('title', {}, name));
  });
  const drawing = { viewBox: `0 0 ${end} 1`, preserveAspectRatio: 'none', 'aria-hidden': 'true' };
  return svg('svg.shares', drawing, ...parts);
}

function categoryButton(
  { name, tone, has }: Category,
  machines: MachineView[],
  pressed: boolean,
): Child {
  const amount = machines.filter(has).length;
  if (amount === 0 && !pressed) return false;
  const attributes = {
    name: 'category',
    value: name,
    'data-key': name,
    'aria-pressed': String(pressed),
  };
  return html('button', attributes, mark(tone), `${number(amount)} ${name}`);
}

function inventoryNotes({ errors, missing, unknown }: MachineList, now: number): Child[] {
  const strangers = unknown.map(({ mac, uuid, address, lastSeen }) =>
    line(mac, uuid, `from ${address}`, when(lastSeen, now)),
  );
  const unlisted = unknown.length - UNKNOWN_SHOWN;
  return [
    errors.length > 0 &&
      html(
        'div.errors',
        {},
        html('h4.bad', {}, "The inventory's latest edit is not in force"),
        messages(...errors),
      ),
    missing.length > 0 &&
      html(
        'p.missing',
        {},
        html('b', {}, 'Left the inventory, and still have tokens: '),
        someOf(missing),
      ),
    unknown.length > 0 &&
      html(
        'div.unknown',
        {},
        html('h4', {}, 'Asked for network boot, and in no row'),
        messages(...strangers.slice(0, UNKNOWN_SHOWN)),
        unlisted > 0 &&
          html('p.quiet', {}, `"pilotlight machines" lists ${number(unlisted)} more.`),
      ),
  ];
}
