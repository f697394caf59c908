import type { NodeView } from '../http/admin/schemas.ts';
import { RETRY_WINDOW_MS } from '../nodes/retry-window.ts';
import type { Snapshot } from './api.ts';
import { advice, badge } from './badges.ts';
import { html } from './dom.ts';
import { ago, count, line, number, span } from './format.ts';

/** The nodes that wait or were refused, grouped by reason, so that advice is given once. */
export function nodeSection({ waiting, refused, now }: Snapshot): Element {
  const groups = new Map<string, [NodeView, ...NodeView[]]>();
  // The server's order is by last request, which would shuffle the list at each refresh.
  const nodes = [...waiting.nodes, ...refused.nodes].sort(
    (a, b) => urgency(b, now) - urgency(a, now) || b.firstSeen.localeCompare(a.firstSeen),
  );
  for (const node of nodes) {
    const key = `${node.outcome} ${node.reason ?? ''}`;
    const members = groups.get(key);
    if (members) members.push(node);
    else groups.set(key, [node]);
  }
  const rows = [...groups].map(([key, members]) => reasonGroup(key, members, now));
  const total = waiting.total + refused.total;

  return html(
    'section.nodes',
    { 'aria-label': 'Nodes in trouble' },
    html(
      'header',
      {},
      html('h2', {}, 'Nodes in trouble'),
      html('span.quiet', {}, `${number(total)} in the last day`),
    ),
    rows.length > 0
      ? html('ul.rows', {}, ...rows)
      : html('p.nothing', {}, 'No node is waiting or was refused.'),
    total > nodes.length &&
      html('footer.quiet', {}, `"pilotlight nodes" lists ${number(total - nodes.length)} more.`),
  );
}

function reasonGroup(key: string, members: [NodeView, ...NodeView[]], now: number): Element {
  const [{ outcome, reason, detail, advice: remedy }] = members;
  const shared = members.every((node) => node.detail === detail) && detail;
  return html(
    'li',
    { 'data-key': key },
    html(
      'div.gist',
      {},
      badge(outcome === 'refused' ? 'bad' : 'warn', outcome),
      html('h3', {}, reason),
      html('span.quiet', {}, count(members.length, 'node')),
    ),
    html(
      'div.details',
      {},
      shared && html('p.message', {}, shared),
      remedy && advice(remedy),
      html('ul.members', {}, ...members.map((node) => nodeRow(node, !shared, now))),
    ),
  );
}

function nodeRow(node: NodeView, withDetail: boolean, now: number): Element {
  const { address, userAgent, pool, tokenId, detail, attempts, firstSeen } = node;
  const when = stillWaits(node, now)
    ? `for ${span(now - Date.parse(node.since))}`
    : `last seen ${ago(node.lastSeen, now)}`;
  return html(
    'li',
    { 'data-key': `${address} ${firstSeen}` },
    html(
      'p.who',
      {},
      html('code', {}, address),
      pool && html('span.of', {}, pool),
      html('span.quiet', {}, line(when, attempts > 0 && count(attempts, 'attempt'))),
    ),
    html('p.client.quiet', {}, line(tokenId && `token ${tokenId}`, userAgent)),
    withDetail && detail && html('p.detail.quiet', {}, detail),
  );
}

/** Nodes that still wait come first, and callers that may be mere scanners last. */
function urgency(node: NodeView, now: number): number {
  if (stillWaits(node, now)) return 2;
  const { tokenId, ignitionVersion, reason } = node;
  return tokenId || ignitionVersion || reason === 'tls-certificate-rejected' ? 1 : 0;
}

function stillWaits({ outcome, lastSeen }: NodeView, now: number): boolean {
  return outcome === 'waiting' && now - Date.parse(lastSeen) < RETRY_WINDOW_MS;
}
