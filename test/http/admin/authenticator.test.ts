import { afterEach, expect, test, vi } from 'vitest';
import { PilotlightError } from '../../../src/base/errors.ts';
import { Authenticator } from '../../../src/http/admin/authenticator.ts';
import { adminTokenLogin, type Login } from '../../../src/http/admin/login.ts';
import { PoolIndex } from '../../../src/pools/pool-index.ts';

const admin = adminTokenLogin(async () => 'right');
const unavailable: Login = () =>
  Promise.reject(new PilotlightError('Unavailable', 'no API server'));

function newAuthenticator(...logins: Login[]) {
  const authenticator = new Authenticator(logins, new PoolIndex());
  const logIn = (credential: string, address = '192.0.2.1') =>
    authenticator.identify(address, credential).then(
      ({ name }) => name,
      ({ code }) => code,
    );
  const guess = (count: number) =>
    Promise.all(Array.from({ length: count }, (_, index) => logIn(`guess-${index}`)));
  return { logIn, guess };
}

afterEach(() => vi.useRealTimers());

test('of guesses sent at once, ten are checked', async () => {
  const results = await newAuthenticator(admin).guess(12);
  expect(results).toEqual([...Array(10).fill('Unauthorized'), 'RateLimited', 'RateLimited']);
});

test('after ten guesses the right token learns nothing, from that address and for a minute', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const { logIn, guess } = newAuthenticator(admin);
  await guess(10);
  expect(await logIn('right')).toBe('RateLimited');
  expect(await logIn('right', '192.0.2.2')).toBe('admin-token');
  vi.advanceTimersByTime(60_000);
  expect(await logIn('right')).toBe('admin-token');
});

test('an admin who has logged in before is not locked out by a neighbour', async () => {
  const { logIn, guess } = newAuthenticator(admin);
  await logIn('right');
  await guess(10);
  expect(await logIn('right')).toBe('admin-token');
});

test('one stale credential sent again and again limits only itself', async () => {
  const { logIn } = newAuthenticator(admin);
  for (let count = 0; count < 10; count++) expect(await logIn('stale')).toBe('Unauthorized');
  expect([await logIn('stale'), await logIn('right')]).toEqual(['RateLimited', 'admin-token']);
});

test('a login that is unavailable blocks no other, and locks out nobody who waits for it', async () => {
  const { logIn } = newAuthenticator(unavailable, admin);
  for (let count = 0; count < 20; count++) expect(await logIn('theirs')).toBe('Unavailable');
  expect(await logIn('right')).toBe('admin-token');
});

test('guesses at the admin token are limited while another login is unavailable', async () => {
  const { logIn, guess } = newAuthenticator(admin, unavailable);
  await guess(10);
  expect(await logIn('right')).toBe('RateLimited');
});
