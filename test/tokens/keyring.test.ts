import { expect, it } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import type { Keyring } from '../../src/pools/token-records.ts';
import {
  DEFAULT_GRACE_MS,
  previousState,
  prune,
  pruneDueAt,
  revoke,
  rotate,
} from '../../src/tokens/keyring.ts';
import { KEEP_ENDED_MS } from '../../src/tokens/token.ts';

const start: Keyring = { current: { secret: 'a', issuedAt: 0 }, previous: [] };

function stateOf(keyring: Keyring, secret: string, now: number) {
  const token = keyring.previous.find(({ digest }) => digest === digestOf(secret));
  return token && previousState(token, now);
}

it('leaves each replaced token its own grace period, whatever follows', () => {
  const keyring = rotate(rotate(rotate(start, 'b', 1000, 0), 'c', 50, 10), 'd', 0, 20);
  const states = (now: number) => ['a', 'b', 'c'].map((secret) => stateOf(keyring, secret, now));
  expect(states(20)).toEqual(['live', 'live', 'expired']);
  expect(states(60)).toEqual(['live', 'expired', 'expired']);
  expect(states(1000)).toEqual(['expired', 'expired', 'expired']);
});

it('replaces the current token in the step that revokes it', () => {
  const keyring = revoke(start, digestOf('a'), 'b', 5);
  expect(keyring.current?.secret).toBe('b');
  expect(stateOf(keyring, 'a', 5)).toBe('revoked');
});

it('leaves a token without an end across a revocation, if asked to', () => {
  const open = rotate(start, 'b', Infinity, 0);
  const stateAfter = (keepsOpenGrace: boolean) =>
    stateOf(revoke(open, digestOf('b'), 'c', 5, { keepsOpenGrace }), 'a', DEFAULT_GRACE_MS);
  expect([stateAfter(true), stateAfter(false)]).toEqual(['live', 'expired']);
});

it('keeps the current token when an older one is revoked', () => {
  const keyring = revoke(rotate(start, 'b', 1000, 0), digestOf('a'), 'unused', 5);
  expect(keyring.current?.secret).toBe('b');
  expect(stateOf(keyring, 'a', 6)).toBe('revoked');
});

it('does not revive an ended token when the clock goes back', () => {
  expect(stateOf(prune(rotate(start, 'b', 100, 0), 100), 'a', 50)).toBe('expired');
});

it('gives a token that another server replaced the default grace from then', () => {
  const inherited = {
    current: { secret: 'b', issuedAt: 7 },
    previous: [{ digest: digestOf('a') }],
  };
  const keyring = rotate(inherited, 'c', 0, 10);
  expect(stateOf(keyring, 'a', DEFAULT_GRACE_MS + 6)).toBe('live');
  expect(stateOf(keyring, 'a', DEFAULT_GRACE_MS + 7)).toBe('expired');
});

it('gives grace to an expired token that was made current again, but none to a revoked one', () => {
  const putBack = (keyring: Keyring) => rotate({ ...keyring, current: start.current }, 'c', 50, 10);
  expect(stateOf(putBack(rotate(start, 'b', 0, 0)), 'a', 11)).toBe('live');
  expect(stateOf(putBack(revoke(start, digestOf('a'), 'b', 0)), 'a', 11)).toBe('revoked');
});

it('forgets an ended token after a day', () => {
  const ended = prune(rotate(start, 'b', 100, 0), 100);
  expect(pruneDueAt(ended)).toBe(100 + KEEP_ENDED_MS);
  expect(prune(ended, pruneDueAt(ended) - 1).previous).toHaveLength(1);
  expect(prune(ended, pruneDueAt(ended)).previous).toEqual([]);
});

it('remembers a revoked token through time and any number of rotations', () => {
  let keyring = revoke(start, digestOf('a'), 'b', 0);
  for (let day = 1; day <= 300; day++) keyring = rotate(keyring, `${day}`, 0, day * KEEP_ENDED_MS);
  expect(stateOf(keyring, 'a', Infinity)).toBe('revoked');
});

it('bounds the ended tokens of a pool that is rotated in a loop, and drops no live one', () => {
  let keyring = rotate(start, 'b', 1e9, 0);
  for (let now = 1; now <= 500; now++) keyring = rotate(keyring, `token-${now}`, 0, now);
  expect(keyring.previous).toHaveLength(201);
  expect(stateOf(keyring, 'a', 500)).toBe('live');
});
