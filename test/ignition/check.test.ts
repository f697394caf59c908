import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { checkPayload } from '../../src/ignition/check.ts';
import { formatFinding } from '../../src/ignition/finding.ts';
import { MAX_CONFIG_BYTES } from '../../src/ignition/limits.ts';
import {
  bytesOf,
  dataUrl,
  errorsOf,
  gzipped,
  hashed,
  ignition,
  listed,
  withFiles,
} from './configs.ts';

const check = (content: string | object) => checkPayload(bytesOf(content));
const linesOf = (content: string | object) => check(content).findings.map(formatFinding);
const EMPTY = JSON.stringify(ignition());

describe('a payload', () => {
  it('is summarized when it is valid', () => {
    expect(check(ignition({}, '3.5.0'))).toEqual({
      summary: { spec: '3.5.0', hasKernelArguments: false },
      findings: [],
    });
    expect(check(ignition({ kernelArguments: { shouldNotExist: ['a'] } })).summary).toEqual({
      spec: '3.3.0',
      hasKernelArguments: true,
    });
  });

  it('needs the newest spec among the configs inside it', () => {
    const merge = [{ source: dataUrl(ignition({}, '3.4.0')) }];
    expect(check(ignition({ ignition: { config: { merge } } })).summary?.spec).toBe('3.4.0');
  });

  it.each(
    [
      ['', /is empty/],
      [' \n', /is empty/],
      ['<html>Bad gateway</html>', /is HTML/],
      [gzipSync(EMPTY), /is gzip data/],
      [`\ufeff${EMPTY}`, /byte order mark/],
      [EMPTY.slice(0, -2), /cut off/],
      [`${EMPTY}x`, /nothing after/],
      ['{"a":1,}', /trailing comma/],
      ['{/* a */}', /no comments/],
      ['{"mode":0644}', /420 for 0644/],
      ['{}', /ignition\.version: is missing/],
      ['[]', /must be an object/],
      [ignition({}, '2.2.0'), /is spec 2/],
      [ignition({}, '3.7.0-experimental'), /stable spec/],
      [ignition({}, '3.3'), /all three numbers/],
      [`{"a":${'['.repeat(64)}`, /more than 64 levels/],
      [Buffer.alloc(MAX_CONFIG_BYTES + 1), /33554433 bytes, over the limit of 32 MiB/],
    ].map(([content, cause]) => ({ content, cause })),
  )('is refused with $cause', ({ content, cause }) => {
    expect(check(content).summary).toBeUndefined();
    expect(linesOf(content)).toEqual([expect.stringMatching(cause)]);
  });
});

describe('decoding', () => {
  it('refuses 420.0, as Ignition does, and does not also call the field missing', () => {
    const text = JSON.stringify(withFiles({ path: 7, mode: 420 })).replace('420', '420.0');
    expect(errorsOf(text)).toEqual([
      'wrong-type storage.files[0].path',
      'wrong-type storage.files[0].mode',
    ]);
  });

  it('matches keys in any case', () => {
    const config = { IGNITION: { Version: '3.3.0' }, storage: { Files: [{ path: 'a' }] } };
    expect(errorsOf(config)).toEqual(['path-not-absolute storage.files[0].path']);
  });

  it('lets a repeated key override, with a warning', () => {
    const { summary, findings } = check(
      JSON.stringify(withFiles({ path: 'a' })).replace('"a"', '"a","path":"/a"'),
    );
    expect(summary).toBeDefined();
    expect(listed(findings, 'warning')).toEqual(['repeated-key storage.files[0].path']);
  });

  it('warns of keys that would be ignored', () => {
    const config = ignition(
      {
        stroage: {},
        passwd: { users: [{ name: 'a', ssh_authorized_keys: [] }] },
        kernelArguments: { shouldExist: 7 },
      },
      '3.2.0',
    );
    expect(linesOf(config)).toEqual([
      expect.stringMatching(/warning: stroage: .*did you mean storage\?/),
      expect.stringMatching(/did you mean sshAuthorizedKeys\?/),
      expect.stringMatching(/warning: kernelArguments: .*needs spec 3\.3\.0/),
    ]);
  });

  it('lists a bounded number of findings, and counts the rest', () => {
    const { findings } = check(
      withFiles(...Array.from({ length: 250 }, (_, n) => ({ path: `${n}` }))),
    );
    expect(findings).toHaveLength(201);
    expect(findings.at(-1)?.message).toBe('50 more not listed');
  });
});

// The oracle in oracle.test.ts reads specs up to 3.3.0.
describe('the rules of newer specs and clients', () => {
  const luks = (fields: object, spec = '3.6.0') =>
    ignition({ storage: { luks: [{ name: 'a', device: '/dev/a', ...fields }] } }, spec);
  const from = (source: string, spec = '3.4.0') =>
    ignition({ storage: { files: [{ path: '/a', contents: { source } }] } }, spec);
  const tang = (advertisement: string) => ({
    clevis: { tang: [{ url: 'http://a', thumbprint: 'a', advertisement }] },
  });
  const ownPin = { clevis: { custom: { pin: 'own', config: '{}' } } };
  const unitAndFile = (path: string) => ({
    ...withFiles({ path }),
    systemd: {
      units: [
        {
          name: 'a.service',
          contents: '[Unit]',
          dropins: [{ name: 'b.conf', contents: '[Unit]' }],
        },
      ],
    },
  });

  it.each([
    [[], from('arn:aws:s3:::bucket/key')],
    [[], from('arn:aws:s3:region:1:accesspoint/name/object')],
    [['invalid-url'], from('arn:aws:s3:region:1:accesspoint/name')],
    [['invalid-url'], from('arn:aws:iam:::a/b')],
    [['invalid-url'], from('arn:aws:s3:::a/b?versionId')],
    [[], from('arn:aws:s3:::a/b??versionId')],
    [['value-too-new'], from('arn:aws:s3:::bucket/key', '3.3.0')],
    [[], luks(tang('{}'))],
    [['invalid-advertisement'], luks(tang('{'))],
    [['duplicate'], luks({ openOptions: ['a', 'a'] })],
    [[], luks({ cex: { enabled: true } })],
    [['cex-with-others'], luks({ cex: { enabled: true }, clevis: { tpm2: true } })],
    [['cex-with-others'], luks({ cex: { enabled: true }, keyFile: { source: 'data:,a' } })],
    [[], luks(ownPin)],
    [['value-too-new'], luks(ownPin, '3.5.0')],
    [['path-of-unit'], unitAndFile('/etc/systemd/system/a.service')],
    [['path-of-unit'], unitAndFile('/etc/systemd/system/a.service.d/b.conf')],
    [[], unitAndFile('/etc/systemd/system/a.service.d/c.conf')],
  ])('case %# gives %j', (codes, config) => {
    expect(errorsOf(config).map((error) => error.split(' ')[0])).toEqual(codes);
  });
});

describe('what fails after validation', () => {
  it('refuses an append without a source, on which Ignition crashes', () => {
    expect(errorsOf(withFiles({ path: '/a', append: [{}] }))).toEqual([
      'required storage.files[0].append[0].source',
    ]);
  });

  it('refuses a user or a volume without a name', () => {
    const config = ignition({ passwd: { users: [{}] }, storage: { luks: [{ device: '/dev/a' }] } });
    expect(errorsOf(config)).toEqual([
      'required passwd.users[0].name',
      'required storage.luks[0].name',
    ]);
  });

  it('refuses a header that cannot be sent', () => {
    const contents = { source: 'http://a', httpHeaders: [{ name: 'A', value: 'token\n' }] };
    expect(errorsOf(withFiles({ path: '/a', contents }))).toEqual([
      'invalid-header storage.files[0].contents.httpHeaders[0]',
    ]);
  });

  it('refuses an upper-case hash of a config, which Ignition compares as text', () => {
    const hash = `sha512-${hashed(EMPTY).hash.slice(7).toUpperCase()}`;
    const merge = [{ source: dataUrl(EMPTY), verification: { hash } }];
    expect(errorsOf(ignition({ ignition: { config: { merge } } }))).toEqual([
      'malformed-hash ignition.config.merge[0].verification.hash',
    ]);
  });

  it('bounds what gzip data expands to, each and together', () => {
    const tooLarge = gzipped(Buffer.alloc(MAX_CONFIG_BYTES + 1));
    expect(errorsOf(withFiles({ path: '/a', contents: tooLarge }))).toEqual([
      'too-large storage.files[0].contents.source',
    ]);
    const append = Array(5).fill(gzipped(Buffer.alloc(MAX_CONFIG_BYTES)));
    expect(errorsOf(withFiles({ path: '/a', append }))).toEqual([
      'too-large storage.files[0].append[4].source',
    ]);
  });

  it('names corrupt gzip data as such, however much of it there is', () => {
    const append = Array(6).fill({ source: dataUrl('a'.repeat(40_000)), compression: 'gzip' });
    const errors = errorsOf(
      withFiles({ path: '/a', append }, { path: '/b', contents: gzipped('fine') }),
    );
    expect(errors).toEqual(
      append.map((_, n) => `invalid-gzip storage.files[0].append[${n}].source`),
    );
  });
});
