import type { NodeView, TrafficView } from '../http/admin/schemas.ts';
import { badge, type Tone } from './badges.ts';
import { html, svg } from './dom.ts';
import { clock, count, number, span } from './format.ts';

const HEIGHT = 20;

/** One chart for each outcome, on its own scale, so that a burst of boots hides no refusal. */
export function trafficSection(traffic: TrafficView, startedAt: string): Element {
  const start = Date.parse(startedAt);
  const isCutShort = start > Date.parse(traffic.buckets[0]?.startedAt ?? '');
  return html(
    'section.traffic',
    { 'aria-label': 'Requests' },
    chart(traffic, 'served', 'good'),
    chart(traffic, 'waiting', 'warn'),
    chart(traffic, 'refused', 'bad'),
    isCutShort && html('p.since.quiet', {}, `Counted since the server started at ${clock(start)}.`),
  );
}

function chart(traffic: TrafficView, outcome: NodeView['outcome'], tone: Tone): Element {
  const { buckets, bucketSeconds } = traffic;
  const total = buckets.reduce((sum, bucket) => sum + bucket[outcome], 0);
  const peak = Math.max(0, ...buckets.map((bucket) => bucket[outcome]));
  const period = span(buckets.length * bucketSeconds * 1000);
  const bars = buckets.map(({ startedAt, [outcome]: value }, index) => {
    if (value === 0) return false;
    const height = Math.max(1, (value / peak) * HEIGHT);
    const title = svg('title', {}, `${clock(Date.parse(startedAt))}: ${number(value)}`);
    return svg('rect', { x: index + 0.1, y: HEIGHT - height, width: 0.8, height }, title);
  });
  const drawing = {
    viewBox: `0 0 ${buckets.length} ${HEIGHT}`,
    preserveAspectRatio: 'none',
    role: 'img',
    'aria-label': `${outcome}: ${count(total, 'request')} in the last ${period}`,
  };
  return html(
    'figure',
    {},
    html(
      'figcaption',
      {},
      badge(total > 0 ? tone : 'none', outcome),
      html('span', {}, count(total, 'request')),
      peak > 0 && html('span.quiet', {}, `peak ${number(peak)} in ${bucketSeconds} s`),
    ),
    svg(`svg.chart.${tone}`, drawing, ...bars),
    html('p.axis.quiet', {}, html('span', {}, `${period} ago`), html('span', {}, 'now')),
  );
}
