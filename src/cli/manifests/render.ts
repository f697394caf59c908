import type { Composed } from '../../ignition/compose.ts';
import type { Finding } from '../../ignition/finding.ts';
import type { Machine } from '../../pools/machine.ts';
import { notInPool, overlayMachine } from '../render-machine.ts';
import { isUnread } from './includes.ts';
import type { ManifestSet } from './manifest-set.ts';

const CHOOSE = 'choose one with --pool NAME, or --pool NAMESPACE:NAME';

/** Gives the bytes that a server would send to a node, or to `machine`, of one IgnitionPool. */
export async function composeManifests(
  set: ManifestSet,
  failures: Finding[],
  { pool: wanted, roles }: { pool: string | undefined; roles: string[] | undefined },
  machine?: Machine,
): Promise<Composed> {
  const others = [...failures, ...set.findingsBesidePools];
  if (others.some(({ severity }) => severity === 'error')) return { findings: others };
  const pool = set.choose(wanted ?? machine?.pool, CHOOSE);
  if (machine && !set.named(machine.pool).includes(pool)) throw notInPool(machine, pool.fullName);
  if (pool.unread.length > 0) {
    return { findings: pool.findings.map((one) => (isUnread(one) ? asError(one) : one)) };
  }

  const source = await pool.source();
  const shared = pool.compose(source, roles);
  const composed =
    machine && source ? overlayMachine(shared, source, machine, (one) => pool.place(one)) : shared;
  return { ...composed, findings: [...composed.findings, ...others] };
}

/** A payload without one of its inputs is not what any node gets. */
function asError(finding: Finding): Finding {
  const message = `${finding.message}; render needs its plain manifest too`;
  return { ...finding, severity: 'error', message };
}
