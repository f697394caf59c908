import { Command } from 'commander';
import { expect, test } from 'vitest';
import { addFlags } from '../../src/settings/flags.ts';
import { SERVE_FLAGS } from '../../src/settings/serve.ts';

function settings(args: string[], env: NodeJS.ProcessEnv = {}) {
  const command = new Command().exitOverride();
  const read = addFlags(command, SERVE_FLAGS, env);
  command.parse(args, { from: 'user' });
  return read();
}

test('a flag outranks its variable, which outranks the default unless it is empty', () => {
  expect(settings(['--hold', '1s'], { PILOTLIGHT_HOLD: '2s' }).hold).toBe(1000);
  expect(settings([], { PILOTLIGHT_HOLD: '2s' }).hold).toBe(2000);
  expect(settings([], { PILOTLIGHT_HOLD: '' }).hold).toBe(8000);
});

test('--namespace says that it takes one name', () => {
  expect(() => settings(['--namespace', 'a,b'])).toThrow(
    '--namespace: expected the name of one namespace, but got "a,b"',
  );
  expect(() => settings(['--namespace', 'Boot'])).toThrow('lower-case letters');
});

test('a switch is set by its flag or its variable', () => {
  expect(settings([]).noTls).toBe(false);
  expect(settings(['--no-tls']).noTls).toBe(true);
  expect(settings([], { PILOTLIGHT_NO_TLS: 'TRUE' }).noTls).toBe(true);
  expect(() => settings([], { PILOTLIGHT_NO_TLS: 'yes' })).toThrow('PILOTLIGHT_NO_TLS');
});

test.each([
  ['--addr', ':1', { addr: { host: '0.0.0.0', port: 1 } }],
  ['--addr', '[::1]:1', { addr: { host: '::1', port: 1 } }],
  ['--cache-size', '2KiB', { cacheSize: 2048 }],
  ['--render-timeout', '1m30s', { renderTimeout: 90_000 }],
])('%s %s is understood', (flag, value, expected) => {
  expect(settings([flag, value])).toMatchObject(expected);
});

test.each([
  ['--addr', '9090'],
  ['--addr', 'host:65536'],
  ['--addr', '[host]:1'],
  ['--cache-size', '1MB'],
  ['--render-concurrency', '0'],
  ['--render-concurrency', '257'],
  ['--render-timeout', '0'],
  ['--hold', '11m'],
  ['--unknown-token', 'allow'],
  ['--state-dir', ''],
  ['--public-url', 'boot.example.test'],
])('%s %j is refused', (flag, value) => {
  expect(() => settings([flag, value])).toThrow(`${flag}: expected`);
});

test('a password in a URL is refused without being repeated', () => {
  expect(() => settings(['--public-url', 'https://me:secret@host'])).toThrow(
    /^--public-url: expected a URL with no credentials, query or fragment$/,
  );
});
