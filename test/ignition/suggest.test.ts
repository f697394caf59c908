import { expect, it } from 'vitest';
import { nearest } from '../../src/ignition/suggest.ts';

it.each([
  ['mdoe', 'mode'],
  ['mod', 'mode'],
  ['made', 'mode'],
  ['user', 'user'],
  ['userss', 'users'],
  ['ssh_authorised_key', 'sshAuthorizedKeys'],
  ['mdo', undefined],
  ['authorizedKeys', undefined],
  ['', undefined],
])('takes %j for %s', (word, meant) => {
  expect(nearest(word, ['mode', 'users', 'user', 'sshAuthorizedKeys'])).toBe(meant);
});
