import { expect, it } from 'vitest';
import { summarizeProblems } from '../../src/machines/checks.ts';

it('gives a cause that many machines share once, so that it hides no other', () => {
  const causes = ['a', 'b', 'c', 'd'].map((name) => `machine ${name}: no logic`);
  expect(summarizeProblems([...causes, 'machine e: needs ip'], 'machine')).toBe(
    '5 machines: machine a: no logic; machine e: needs ip; and 3 more',
  );
});
