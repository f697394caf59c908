import type { NodeList, NodeView } from '../http/admin/schemas.ts';
import { advice, badge, messages, type Tone } from './badges.ts';
import { html } from './dom.ts';
import { count, line, moment, number, span, when } from './format.ts';

type Group = NodeList['groups'][number];

const DAY_MS = 24 * 3_600_000;

const TONES: Record<Group['trouble'], Tone> = {
  waiting: 'warn',
  overdue: 'bad',
  refused: 'bad',
  gone: 'none',
  stray: 'none',
};

/** These stand in for a reason's detail and advice, which are about a node that still needs help. */
const MEANINGS: Partial<Record<Group['trouble'], string>> = {
  gone: 'Told to wait, and then stopped asking. A node that is switched on again asks anew.',
  stray: 'Refused, and not Ignition: a scanner, a probe or a command run by hand.',
};

const OVERDUE_ADVICE =
  "The config was fetched, and no check-in followed. Look at the node's console, and at whether it can reach this server.";

/** The nodes in trouble, grouped by its kind and reason, so that advice is given once. */
export function nodeSection({ groups, nodes, startedAt }: NodeList, now: number): Element {
  const rows = groups.map((group, index) => {
    const { trouble, reason } = group;
    const members = nodes.filter((node) => node.trouble === trouble && node.reason === reason);
    return groupRow(group, members, groups[index - 1]?.trouble !== trouble, now);
  });
  const total = groups.reduce(
    (sum, group) => sum + (group.trouble === 'stray' ? 0 : group.count),
    0,
  );
  const period =
    now - Date.parse(startedAt) < DAY_MS
      ? `since the server started at ${moment(startedAt, now)}`
      : 'for the last day';

  return html(
    'section.nodes',
    { 'aria-label': 'Nodes in trouble', tabindex: -1 },
    html('header', {}, html('h2', {}, 'Nodes in trouble'), html('span.quiet', {}, number(total))),
    rows.length > 0
      ? html('ul.rows', {}, ...rows)
      : html('p.nothing', {}, 'No node is waiting, overdue or refused.'),
    html('footer.quiet', {}, `Waits and refusals are known ${period}.`),
  );
}

/** The first group of each kind of trouble is the target of the headline's link. */
function groupRow(group: Group, members: NodeView[], isFirst: boolean, now: number): Element {
  const { trouble, reason } = group;
  const meaning = MEANINGS[trouble];
  const details = meaning ? [] : [...new Set(members.flatMap(({ detail }) => detail ?? []))];
  const remedy = trouble === 'overdue' ? OVERDUE_ADVICE : members[0]?.advice;
  const unlisted = group.count - members.length;
  return html(
    'li',
    { 'data-key': `${trouble} ${reason ?? ''}`, id: isFirst && trouble },
    html(
      'div.gist',
      {},
      badge(TONES[trouble], trouble),
      html('h3', {}, trouble === 'gone' ? `was ${reason ?? 'waiting'}` : (reason ?? 'no check-in')),
      html('span.quiet', {}, count(group.count, trouble === 'stray' ? 'client' : 'node')),
    ),
    html(
      'div.details',
      {},
      details.length === 1 && messages(...details),
      meaning ? html('p.quiet', {}, meaning) : remedy && advice(remedy),
      html('ul.members', {}, ...members.map((node) => nodeRow(node, details.length > 1, now))),
      unlisted > 0 && html('p.quiet', {}, `"pilotlight nodes" lists ${number(unlisted)} more.`),
    ),
  );
}

function nodeRow(node: NodeView, withDetail: boolean, now: number): Element {
  const { address, hostname, userAgent, pool, tokenId, detail, attempts, fetchId } = node;
  return html(
    'li',
    { 'data-key': `${address} ${tokenId ?? ''} ${fetchId ?? ''}` },
    html(
      'p.who',
      {},
      hostname && html('b', {}, hostname),
      html('code', {}, address),
      pool && html('span.of', {}, pool),
      html('span.quiet', {}, timing(node, now)),
    ),
    html(
      'p.client.quiet',
      {},
      line(tokenId && `token ${tokenId}`, userAgent, attempts > 1 && count(attempts, 'attempt')),
    ),
    withDetail && detail && html('p.detail.quiet', {}, detail),
  );
}

function timing({ trouble, since, lastSeen, fetchedAt }: NodeView, now: number): string {
  if (trouble === 'waiting') {
    return `for ${span(now - Date.parse(since))} (since ${moment(since, now)})`;
  }
  if (trouble === 'overdue') return `fetched ${when(fetchedAt ?? lastSeen, now)}`;
  return `last seen ${when(lastSeen, now)}`;
}
