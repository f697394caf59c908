import { expect, it } from 'vitest';
import { formatDuration, parseDuration } from '../../src/base/duration.ts';

it.each([
  ['0', 0],
  ['250ms', 250],
  ['1.5s', 1500],
  ['5h30m', 19_800_000],
  ['2d', 172_800_000],
])('reads %s', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

it.each(['', '5', '1,5h', '1hh30m', '-1s', '5 m', '1w', `${'9'.repeat(30)}s`])(
  'guesses nothing from %j',
  (text) => {
    expect(parseDuration(text)).toBeUndefined();
  },
);

it.each([
  [250, '250ms'],
  [59_600, '1m'],
  [19_812_000, '5h30m'],
  [86_400_000 + 5000, '1d'],
])('shows %i ms as %s', (ms, text) => {
  expect(formatDuration(ms)).toBe(text);
});
