import type { MachineView } from '../http/admin/machine-schemas.ts';
import type { NodeList, PoolView } from '../http/admin/schemas.ts';
import type { Snapshot } from './api.ts';
import type { Tone } from './badges.ts';
import { count } from './format.ts';
import { hasCandidate, isHeldBack } from './revisions.ts';

export interface Finding {
  /** Stays the same while the number in the text changes. */
  kind: string;
  tone: Tone;
  text: string;
  /** The id of the part of the page that tells more. */
  target: string;
}

type Count = [tone: Tone, amount: number, noun: string, rest: string, target: string];
type Group = NodeList['groups'][number];

/** Anyone who can reach the server can cause these refusals, so they are no alarm. */
const WITHOUT_KNOWN_TOKEN: Group['reason'][] = ['token-unknown', 'bad-header', 'token-in-url'];

/** Returns the headline's findings: what is wrong, the worst first, or the all-clear; then notes. */
export function findings(snapshot: Snapshot): [Finding, ...Finding[]] {
  const { pools, nodes, inventory } = snapshot;
  const poolsThat = (test: (pool: PoolView) => unknown): number => pools.filter(test).length;
  const inState = (state: PoolView['state']): number => poolsThat((pool) => pool.state === state);
  const machinesThat = (test: (machine: MachineView) => unknown): number =>
    inventory.machines.filter(test).length;
  const nodesThat = (trouble: Group['trouble'], amount: (group: Group) => number): number =>
    nodes.groups.reduce((sum, group) => sum + (group.trouble === trouble ? amount(group) : 0), 0);
  const refused = nodesThat('refused', ({ recent }) => recent);
  const unknown = nodesThat('refused', (group) =>
    WITHOUT_KNOWN_TOKEN.includes(group.reason) ? group.recent : 0,
  );
  const inventoryErrors = inventory.errors.length + machinesThat(({ warning }) => warning);

  const [worst = allClear(pools), ...others] = present([
    ['bad', inState('failed'), 'pool', 'failed', 'pools'],
    ['bad', inState('missing'), 'pool', 'missing', 'pools'],
    ['bad', machinesThat(({ error }) => error), 'machine', 'cannot be served', 'machines'],
    ['bad', machinesThat(({ state }) => state === 'overdue'), 'machine', 'overdue', 'machines'],
    [
      'bad',
      nodesThat('overdue', (group) => group.count - group.machines),
      'node',
      'overdue',
      'overdue',
    ],
    ['warn', nodesThat('waiting', (group) => group.count), 'node', 'waiting', 'waiting'],
    ['warn', inState('stale'), 'pool', 'stale', 'pools'],
    ['warn', inventoryErrors, 'error', 'in the inventory', 'machines'],
    ['warn', poolsThat(isHeldBack), 'candidate', 'held back', 'pools'],
    ['warn', refused - unknown, 'node', 'refused', 'refused'],
    ['busy', inState('warming'), 'pool', 'warming', 'pools'],
  ]);
  const notes = present([
    ['warn', poolsThat(({ pinned }) => pinned), 'pool', 'pinned', 'pools'],
    [
      'busy',
      poolsThat((pool) => hasCandidate(pool) && !isHeldBack(pool)),
      'candidate',
      'waiting',
      'pools',
    ],
    ['none', unknown, 'unknown node', 'refused', 'refused'],
    ['none', inventory.unknown.length, 'unknown machine', 'at network boot', 'machines'],
  ]);
  return [worst, ...others, ...notes];
}

function present(counts: Count[]): Finding[] {
  return counts
    .filter(([, amount]) => amount > 0)
    .map(([tone, amount, noun, rest, target]) => {
      return { kind: `${noun} ${rest}`, tone, text: `${count(amount, noun)} ${rest}`, target };
    });
}

function allClear(pools: PoolView[]): Finding {
  const finding = { kind: 'all clear', target: 'pools' };
  if (pools.length === 0) return { ...finding, tone: 'none', text: 'No pools yet' };
  return {
    ...finding,
    tone: 'good',
    text: `${count(pools.length, 'pool')} ready, no node waiting`,
  };
}
