import type { NodeList } from '../../http/admin/schemas.ts';
import type { Values } from '../../settings/flags.ts';
import type { NODES_FLAGS } from '../flags.ts';
import { callApi, type ClientSettings } from '../api/client.ts';
import { print, printJson, printTable, relative, warnIfPartial } from '../output.ts';

type Settings = ClientSettings & Values<typeof NODES_FLAGS> & { json: boolean };

export async function nodes(settings: Settings): Promise<number> {
  const query = { pool: settings.pool, outcome: settings.outcome };
  const list = await callApi<NodeList>(settings, { path: ['nodes'], query });
  if (settings.json) printJson(list);
  else printNodes(list, (query.pool ?? query.outcome) !== undefined);
  return 0;
}

function printNodes(list: NodeList, filtered: boolean): void {
  warnIfPartial(list);
  if (list.nodes.length === 0) {
    print(
      filtered
        ? 'No node matches.'
        : 'No node has reached this server. If one should have, run "pilotlight doctor" on its user data.',
    );
    return;
  }
  printTable(list.nodes, {
    ADDRESS: (node) => node.address,
    POOL: (node) => node.pool,
    TOKEN: (node) => node.tokenId,
    CLIENT: ({ ignitionVersion, userAgent }) =>
      ignitionVersion ? `Ignition ${ignitionVersion}` : userAgent.slice(0, 24) || undefined,
    OUTCOME: (node) => node.outcome,
    REASON: (node) => node.reason,
    ATTEMPTS: (node) => node.attempts,
    FIRST: (node) => relative(node.firstSeen),
    LAST: (node) => relative(node.lastSeen),
  });

  for (const reason of new Set(list.nodes.map((node) => node.reason))) {
    if (!reason) continue;
    const alike = list.nodes.filter((node) => node.reason === reason);
    const details = alike.flatMap(({ pool, detail }) =>
      detail ? [`  ${pool ? `${pool}: ` : ''}${detail}`] : [],
    );
    print('', `${reason}: ${alike[0]?.advice ?? ''}`, ...new Set(details));
  }
}
