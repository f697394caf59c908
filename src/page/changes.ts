import type { Change, Diff } from '../diff/schema.ts';
import { messages, type Tone } from './badges.ts';
import { type Child, html } from './dom.ts';
import { count, number, someOf } from './format.ts';
import type { Lookups } from './lookups.ts';

const TONES: Record<Change['action'], Tone> = { added: 'good', removed: 'bad', changed: 'warn' };
const CHANGES_SHOWN = 200;
const GROUPS_SHOWN = 10;

/** Revisions never change, but the inventory does, and with it the machines that are affected. */
const REREAD_MS = 60_000;

/** Names what differs between two revisions. It never asks for contents, which may be secret. */
export function changeList(
  pool: string,
  from: number,
  to: number,
  lookups: Lookups,
  now: number,
): Element {
  const route = `pools/${encodeURIComponent(pool)}/diff?from=${from}&to=${to}&contents=false`;
  const { answer, error } = lookups.get<Diff>(route, String(Math.floor(now / REREAD_MS)));
  return html(
    'div.diff',
    {},
    html('h4', {}, `From revision ${from} to ${to}`),
    ...(answer ? diffParts(answer) : [html('p.quiet', {}, error ?? 'Loading…')]),
  );
}

function diffParts({ differs, changes, affected, unaffected, machineGroups }: Diff): Child[] {
  if (!differs) return [html('p', {}, 'Nothing changes on a node.')];
  const total = affected.length + unaffected.length;
  const groups = machineGroups
    .slice(0, GROUPS_SHOWN)
    .map((group) =>
      html(
        'div.group',
        {},
        html('h4', {}, `On ${someOf(group.machines)}`),
        changeRows(group.changes),
        group.overridden.length > 0 &&
          html(
            'p.quiet',
            {},
            `Templates override ${someOf(group.overridden.map(({ name }) => name))}.`,
          ),
        group.errors.length > 0 && messages(...group.errors),
      ),
    );
  const names = affected.length > 0 ? `: ${someOf(affected, 4)}` : '';
  const unlisted = machineGroups.length - groups.length;
  return [
    changeRows(changes),
    ...groups,
    unlisted > 0 && html('p.quiet', {}, `And ${count(unlisted, 'more group')} of machines.`),
    total > 0 &&
      html(
        'p.affected',
        {},
        `Affects ${number(affected.length)} of ${count(total, 'machine')}${names}.`,
      ),
    html('p.quiet', {}, '"pilotlight diff" shows the contents.'),
  ];
}

function changeRows(changes: Change[]): Element {
  const rows = changes.slice(0, CHANGES_SHOWN).map(({ action, kind, name, fields }) =>
    html(
      'li',
      {},
      html(`b.${TONES[action]}`, {}, action),
      ` ${kind} `,
      html('code', {}, name),
      action === 'changed' &&
        html(
          'span.quiet',
          {},
          ` ${someOf(
            fields.map(({ path }) => path),
            4,
          )}`,
        ),
    ),
  );
  const unlisted = changes.length - rows.length;
  return html(
    'ul.changes',
    {},
    ...rows,
    unlisted > 0 && html('li.quiet', {}, `And ${number(unlisted)} more.`),
  );
}
