import type { Choices, ListName } from './choices.ts';
import { html } from './dom.ts';
import { number } from './format.ts';

export const SHOWN_AT_FIRST: Record<ListName, number> = { pools: 25, machines: 12 };
const MIN_ROWS_FOR_FILTER = 8;

/** Whether each word of the filter is part of one of the texts, in any case. */
export function matches(filter: string, texts: (string | false | undefined)[]): boolean {
  const haystack = texts.filter(Boolean).join('\n').toLowerCase();
  return filter
    .toLowerCase()
    .split(/\s+/)
    .every((word) => haystack.includes(word));
}

export function listHeader(
  name: ListName,
  title: string,
  total: number,
  label: string,
  { lists }: Choices,
): Element {
  return html(
    'header',
    {},
    html('h2', {}, title),
    html('span.quiet', {}, number(total)),
    (total >= MIN_ROWS_FOR_FILTER || lists[name].filter !== '') &&
      html('input', { type: 'search', name, placeholder: label, 'aria-label': label }),
  );
}

export function listFooter(name: ListName, matching: number, { lists }: Choices): Element | false {
  const { all } = lists[name];
  const text = all ? `Show the first ${SHOWN_AT_FIRST[name]}` : `Show all ${number(matching)}`;
  const button = html('button', { name: 'all', value: name, 'aria-expanded': String(all) }, text);
  return matching > SHOWN_AT_FIRST[name] && html('footer', {}, button);
}
