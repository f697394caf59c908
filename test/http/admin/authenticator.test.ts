import { afterEach, expect, test, vi } from 'vitest';
import { PilotlightError } from '../../../src/base/errors.ts';
import { Authenticator } from '../../../src/http/admin/authenticator.ts';
import { adminTokenLogin, type Login } from '../../../src/http/admin/login.ts';
import { PoolIndex } from '../../../src/pools/pool-index.ts';

const admin = adminTokenLogin(async () => 'right');
const outOfOrder: Login = () => Promise.reject(new PilotlightError('Unavailable', 'no API server'));

function newDoor(...logins: Login[]) {
  const authenticator = new Authenticator(logins, new PoolIndex());
  const knock = (credential: string, address = '192.0.2.1') =>
    authenticator.identify(address, credential).then(
      ({ name }) => name,
      ({ code }) => code,
    );
  const guess = (count: number) =>
    Promise.all(Array.from({ length: count }, (_, index) => knock(`guess-${index}`)));
  return { knock, guess };
}

afterEach(() => vi.useRealTimers());

test('of guesses sent at once, ten are looked at', async () => {
  const results = await newDoor(admin).guess(12);
  expect(results).toEqual([...Array(10).fill('Unauthorized'), 'RateLimited', 'RateLimited']);
});

test('after ten guesses the right token learns nothing, from that address and for a minute', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const { knock, guess } = newDoor(admin);
  await guess(10);
  expect(await knock('right')).toBe('RateLimited');
  expect(await knock('right', '192.0.2.2')).toBe('admin-token');
  vi.advanceTimersByTime(60_000);
  expect(await knock('right')).toBe('admin-token');
});

test('an admin who has logged in before is not locked out by a neighbour', async () => {
  const { knock, guess } = newDoor(admin);
  await knock('right');
  await guess(10);
  expect(await knock('right')).toBe('admin-token');
});

test('one stale credential sent again and again limits only itself', async () => {
  const { knock } = newDoor(admin);
  for (let count = 0; count < 10; count++) expect(await knock('stale')).toBe('Unauthorized');
  expect([await knock('stale'), await knock('right')]).toEqual(['RateLimited', 'admin-token']);
});

test('a login that is out of order closes no other, and locks out nobody who waits for it', async () => {
  const { knock } = newDoor(outOfOrder, admin);
  for (let count = 0; count < 20; count++) expect(await knock('theirs')).toBe('Unavailable');
  expect(await knock('right')).toBe('admin-token');
});

test('guesses at the admin token are limited while another login is out of order', async () => {
  const { knock, guess } = newDoor(admin, outOfOrder);
  await guess(10);
  expect(await knock('right')).toBe('RateLimited');
});
