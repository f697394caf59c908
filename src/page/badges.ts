import { html, svg } from './dom.ts';

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'none';

/** Each tone has a shape as well as a colour. */
const SHAPES: Record<Tone, string> = {
  good: 'M3 8.5 6.5 12 13 4.5',
  busy: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2ZM8 5v3.5l2 1',
  warn: 'M8 2 1.5 14h13ZM8 7v2.5M8 11.7v.1',
  bad: 'M4 4l8 8M12 4l-8 8',
  none: 'M4 8h8',
};

export function mark(tone: Tone): Element {
  const shape = svg('path', { d: SHAPES[tone] });
  return svg(`svg.mark.${tone}`, { viewBox: '0 0 16 16', 'aria-hidden': 'true' }, shape);
}

export function badge(tone: Tone, word: string): Element {
  return html(`span.badge.${tone}`, {}, mark(tone), word);
}

export function advice(text: string): Element {
  return html('p.advice', {}, html('b', {}, 'What to do '), text);
}

export function tag(tone: Tone, text: string): Element {
  return html(`b.tag.${tone}`, {}, text);
}

/** A failure's message joins its findings with semicolons, which a finding may also contain. */
const BETWEEN_FINDINGS = /; (?=[^;]*\berror: |and \d+ more)/;

/** Shows each error of the messages on a line of its own. */
export function messages(...texts: string[]): Element {
  const errors = texts.flatMap((text) => text.split(BETWEEN_FINDINGS));
  return html('ul.message', {}, ...errors.map((text) => html('li', {}, text)));
}
