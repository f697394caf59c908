import type { MachineList } from '../../http/admin/machine-schemas.ts';
import { relativeTime } from '../output.ts';

/** Returns what `machines` prints about network boot, as lines under their headings. */
export function bootSections({ machines, unknown }: MachineList): [string, string[]][] {
  const contested = machines.flatMap(({ name, window: { takenBy, refused } = {} }) =>
    refused
      ? `${name}: ${takenBy} took its user data, and ${refused.address} was refused ${relativeTime(refused.lastSeen)}`
      : [],
  );
  const strangers = unknown.map(({ mac, uuid, address, lastSeen }) => {
    const identifiers = [mac && `mac ${mac}`, uuid && `uuid ${uuid}`].filter(Boolean).join('  ');
    return `${identifiers}  from ${address} ${relativeTime(lastSeen)}`;
  });
  return [
    ['These asked for network boot and are in no row of the inventory:', strangers],
    [
      'Two addresses asked as one machine; if the first is a stranger, run "pilotlight machine revoke":',
      contested,
    ],
  ];
}
