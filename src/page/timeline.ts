import type { PoolView } from '../http/admin/schemas.ts';
import { html, svg } from './dom.ts';
import { fineSpan } from './format.ts';

/** A bar is at least this wide, so that the quickest stage still shows. */
const MIN_WIDTH_PERCENT = 1;

/** The stages of a pool's present or last render, as bars on one time axis. */
export function timeline({ stages = [], stage, failure }: PoolView, now: number): Element | false {
  const spans = stages.map(({ name, detail, startedAt, endedAt }) => {
    const from = Date.parse(startedAt);
    const to = endedAt ? Date.parse(endedAt) : Math.max(from, now);
    return { name, detail, from, to, running: !endedAt };
  });
  const start = spans[0]?.from;
  if (start === undefined) return false;
  const wholeMs = Math.max(1, ...spans.map(({ to }) => to - start));

  const rows = spans.map(({ name, detail, from, to, running }, index) => {
    const failed = !stage && index === spans.length - 1 && name === failure?.stage;
    const width = Math.max(MIN_WIDTH_PERCENT, ((to - from) / wholeMs) * 100);
    const x = Math.min(100 - width, ((from - start) / wholeMs) * 100);
    const bar = svg('rect', { x: `${x}%`, width: `${width}%`, height: '100%', rx: 2 });
    const [tone, word] = running ? ['busy', 'running, '] : failed ? ['bad', 'failed, '] : ['none'];
    return html(
      'li',
      {},
      html('span.stage', {}, name),
      svg(`svg.bar.${tone}`, { 'aria-hidden': 'true' }, bar),
      html(`span.took.${tone}`, {}, word, fineSpan(to - from)),
      detail && html('span.detail', {}, detail),
    );
  });
  const title = stage ? 'Render in progress' : 'Last render';
  return html('div.render', {}, html('h4', {}, title), html('ol.timeline', {}, ...rows));
}
