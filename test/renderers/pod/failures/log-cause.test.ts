import { describe, expect, it } from 'vitest';
import { findCause } from '../../../../src/renderers/pod/failures/log-cause.ts';

const line = (level: string, text: string) =>
  `${level}0102 15:04:05.123456       7 bootstrap.go:47] ${text}\n`;
const cause = (log: string) => findCause(log, new Map());

describe('the cause in a log', () => {
  it('is the fatal line, without its time and the stacks after it', () => {
    const log = `${line('E', 'minor')}${line('F', 'no pool "master"')}goroutine 1 [running]:\n`;
    expect(cause(log)).toBe('no pool "master"');
  });

  it("includes Ignition's findings, and no other line that follows", () => {
    const finding = 'Report: error at $.storage.files.0.path, line 1 col 50: path not absolute';
    expect(cause(line('F', `config is not valid\n${finding}\nmotd: hunter2`))).toBe(
      `config is not valid; ${finding}`,
    );
  });

  it.each([
    ['Error: unknown flag: --x\nUsage:\n  run\n', 'Error: unknown flag: --x'],
    [
      line('E', 'no config for req: {master 0xc0001}, error: bad') + line('I', 'hi'),
      'no config, error: bad',
    ],
    ['one\nsh: render: not found\n\n', 'sh: render: not found'],
    [line('F', "did not find expected ',' or ']'"), "did not find expected ',' or ']'"],
    ['', ''],
  ])('of %j is %j', (log, expected) => {
    expect(cause(log)).toBe(expected);
  });

  it.each([
    `Object 'Kind' is missing in '{"spec":{"motd":"hunter2"}}'`,
    'cut short: {"a":{"b":"}"},"c":{"motd":"hunter2',
    'invalid map key: map[string]interface {}{"motd":"hunter2"}',
    'could not decode data:text/plain,my hunter2',
    'cannot get https://admin:hunter2@files.test/a',
    'cannot get https://files.test/a?key=hunter2',
    'cannot unmarshal !!str `my hunter2` into int',
    'bad unit "[Service]\\nEnvironment=KEY=hunter2"',
    'bad key -----BEGIN KEY----- hunter2',
    'bad value aGVsbG8hunter2aGVsbG8aGVsbG8=',
  ])('hides what is quoted in %j', (text) => {
    const safe = cause(line('F', text));
    expect(safe).not.toContain('hunter2');
    expect(safe).toContain(text.slice(0, 7));
  });

  it('hides the credentials of the inputs, however short', () => {
    const pullSecret = Buffer.from('{"auths":{"a.test":{"auth":"YTpiYw=="}}}').toString('base64');
    const inputs = new Map([
      ['pull-secret.yaml', Buffer.from(`data:\n  .dockerconfigjson: ${pullSecret}\n`)],
      ['kubeconfig', Buffer.from('user:\n  token: letmein\n')],
    ]);
    expect(findCause(line('F', 'tried YTpiYw== and letmein'), inputs)).toBe('tried […] and […]');
  });

  it.each(['http://pilot:a%2Fhunter2@proxy.test:3128', 'pilot:a/hunter2@proxy.test'])(
    'hides the password of the proxy %s in every form',
    (url) => {
      const log = line('F', `tried ${url}, a/hunter2 and ${btoa('pilot:a/hunter2')}`);
      const safe = findCause(log, new Map([['HTTPS_PROXY', Buffer.from(url)]]));
      expect(safe).toMatch(/proxy\.test.*, \[…\] and \[…\]$/);
      expect(safe).not.toContain('hunter2');
    },
  );

  it('keeps file names, type names and digests', () => {
    const text =
      'error parsing "/work/mcc/custom.yaml" [1] manifest: json: cannot unmarshal string into ' +
      `Go struct field MachineConfigSpec.spec.fips of type bool; a.test/b@sha256:${'a1'.repeat(32)}`;
    expect(cause(line('F', text))).toBe(text);
  });

  it('is one bounded line', () => {
    expect(cause(line('F', `\u001b[31m${'word\t'.repeat(100_000)}`))).toMatch(/^[ -~]{500}…$/);
  });
});
