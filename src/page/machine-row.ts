import type { MachineView } from '../http/admin/machine-schemas.ts';
import { badge, tag, type Tone } from './badges.ts';
import { html } from './dom.ts';
import { line, when } from './format.ts';

/** The states are listed with the most urgent first. */
export const MACHINE_TONES: Record<MachineView['state'], Tone> = {
  overdue: 'bad',
  fetched: 'busy',
  allowed: 'busy',
  new: 'none',
  booted: 'good',
};

export function machineRow(machine: MachineView, now: number): Element {
  const { name, pool, state, revision, outdated, address, mac, error, warning, window } = machine;
  const refused = window?.refused;
  return html(
    'li.machine',
    { 'data-key': name },
    badge(MACHINE_TONES[state], state),
    html('h3', {}, name),
    html('span.of', {}, pool),
    html(
      'span.revision',
      {},
      revision !== undefined && `revision ${revision} `,
      outdated && tag('warn', 'outdated'),
    ),
    html('code.quiet', {}, address ?? mac),
    html('span.event.quiet', {}, lastEvent(machine, now)),
    error && html('p.problem.bad', {}, error),
    warning && html('p.problem.warn', {}, warning),
    refused &&
      html(
        'p.problem.warn',
        {},
        `${refused.address} was refused its user data ${when(refused.lastSeen, now)}`,
      ),
  );
}

function lastEvent(
  { state, window, fetchedAt, dueAt, bootedAt }: MachineView,
  now: number,
): string {
  if (state === 'allowed' && window) {
    const taken = window.takenBy && `user data taken by ${window.takenBy}`;
    return line(taken, `window closes ${when(window.expiresAt, now)}`);
  }
  if (bootedAt) return `booted ${when(bootedAt, now)}`;
  return line(
    fetchedAt && `fetched ${when(fetchedAt, now)}`,
    dueAt && `check-in due ${when(dueAt, now)}`,
  );
}
