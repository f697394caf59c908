import { OUTCOMES } from '../../delivery/decision.ts';
import { FETCH_STATES } from '../../delivery/fetch.ts';
import type { NodeList } from '../../http/admin/schemas.ts';
import { oneOf, text } from '../../settings/values.ts';
import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { JSON_FLAG, print, printJson, printTable, relativeTime, warnIfPartial } from '../output.ts';

const flags = {
  pool: { value: 'POOL', help: 'Only the nodes of this pool', parse: text },
  outcome: {
    value: OUTCOMES.join('|'),
    help: 'Only the nodes with this last outcome',
    parse: oneOf(OUTCOMES),
  },
  state: {
    value: FETCH_STATES.join('|'),
    help: 'Only the served nodes in this state',
    parse: oneOf(FETCH_STATES),
  },
  ...JSON_FLAG,
  ...CLIENT_FLAGS,
};

export const command: CommandSpec = defineCommand({
  usage: 'nodes',
  summary: 'List the nodes that requested a payload, with their last outcome',
  examples: ['--pool worker --outcome waiting', '--state overdue'],
  flags,
  async run(settings) {
    const query = { pool: settings.pool, outcome: settings.outcome, state: settings.state };
    const list = await callApi<NodeList>(settings, { path: ['nodes'], query });
    if (settings.json) printJson(list);
    else printNodes(list, (query.pool ?? query.outcome ?? query.state) !== undefined);
  },
});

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
    OUTCOME: (node) => (node.trouble === 'gone' ? 'gone' : node.outcome),
    REASON: (node) => node.reason,
    ATTEMPTS: (node) => node.attempts,
    FIRST: (node) => relativeTime(node.firstSeen),
    LAST: (node) => relativeTime(node.lastSeen),
    ...(list.nodes.some((node) => node.hostname) && { HOST: (node) => node.hostname }),
    ...(list.nodes.some((node) => node.fetchId) && { STATE: (node) => node.state }),
  });

  for (const reason of new Set(list.nodes.map((node) => node.reason))) {
    if (!reason) continue;
    const alike = list.nodes.filter((node) => node.reason === reason);
    const details = alike.flatMap(({ pool, detail }) =>
      detail ? [`  ${pool ? `${pool}: ` : ''}${detail}`] : [],
    );
    print('', `${reason}: ${alike[0]?.advice ?? ''}`, ...new Set(details));
  }
  if (list.nodes.some((node) => node.trouble === 'gone')) {
    print('', 'gone: The node was told to wait, and has stopped asking.');
  }
}
