import { expect } from 'vitest';

/**
 * Checks that each fact about the release holds today. `known` are facts that the release's list
 * must have, so that a list which comes out empty or misread does not pass.
 */
export function expectKept(released: string[], current: string[], known: string[]) {
  expect(released).toEqual(expect.arrayContaining(known));
  const lost = released.filter((fact) => !current.includes(fact));
  expect(lost, 'what the release had, and this version lacks').toEqual([]);
}
