import { describe, expect, it } from 'vitest';
import { formatFinding } from '../../src/ignition/finding.ts';
import { MAX_CONFIG_BYTES } from '../../src/ignition/limits.ts';
import { compose, dataUrl, gzipped, hashed, ignition, withFiles } from './configs.ts';

const file = (path: string, text: string) => ({ path, contents: { source: `data:,${text}` } });
const referring = (config: object, sections = {}) =>
  ignition({ ...sections, ignition: { config } });

describe('merging', () => {
  it('goes by file name, whatever the order or the folder of the files', () => {
    const [early, late] = [withFiles(file('/a', 'early')), withFiles(file('/a', 'late'))];
    const { payload, config } = compose({ 'a/20.ign': late, 'b/10.ign': early });
    expect(config.storage.files).toEqual([file('/a', 'late')]);
    expect(compose({ '10.ign': early, '20.ign': late }).payload).toEqual(payload);
  });

  it('gives the newest spec among the inputs', () => {
    const { spec, config } = compose({ a: ignition({}, '3.4.0'), b: ignition({}, '3.1.0') });
    expect([spec, config]).toEqual(['3.4.0', ignition({}, '3.4.0')]);
  });

  it('keeps the setuid bit of an older config from taking effect in a newer payload', () => {
    const setuid = (path: string, spec: string) =>
      ignition({ storage: { files: [{ path, mode: 0o4755 }] } }, spec);
    const { config, warnings } = compose({
      a: setuid('/old', '3.5.0'),
      b: setuid('/new', '3.6.0'),
    });
    expect(config.storage.files).toEqual([
      { path: '/old', mode: 0o755 },
      { path: '/new', mode: 0o4755 },
    ]);
    expect(warnings).toEqual(['special-bits-ignored storage.files[0].mode']);
  });

  it('lets a header without a value remove an earlier one', () => {
    const sending = (...httpHeaders: object[]) =>
      withFiles({ path: '/a', contents: { source: 'http://a', httpHeaders } });
    const [kept, removed] = [
      { name: 'a', value: '1' },
      { name: 'A', value: '2' },
    ];
    expect(compose({ a: sending(kept, removed), b: sending({ name: 'A' }) }).config).toEqual(
      sending(kept),
    );
  });

  it('does not revive a field that is too new for its own config', () => {
    const old = ignition({ kernelArguments: { shouldExist: ['a'] } }, '3.2.0');
    expect(compose({ a: old, b: ignition() }).config).toEqual(ignition());
  });

  it('locates an error that only the merge causes in the file that completes it', () => {
    const { findings } = compose({
      'a.ign': withFiles({ path: '/other' }, { path: '/a', user: { id: 7 } }),
      'b.ign': withFiles({ path: '/a', user: { name: 'core' } }),
    });
    expect(findings.map(formatFinding)).toEqual([
      expect.stringMatching(
        /^b\.ign:1:\d+: error: storage\.files\[0\]\.user: .*once the configs are merged/,
      ),
    ]);
  });

  it.each([
    ['compression', gzipped('a')],
    ['verification', { source: 'data:,a', verification: hashed('a') }],
  ])('says when new contents break by inheriting %s', (field, contents) => {
    const { findings } = compose({
      a: withFiles({ path: '/a', contents }),
      b: withFiles(file('/a', 'b')),
    });
    expect(findings).toMatchObject([
      { file: 'b', message: expect.stringContaining(`${field} is inherited`) },
    ]);
  });

  it('accepts broken data that a later config replaces', () => {
    const broken = withFiles({ path: '/a', contents: { source: 'data:,a', compression: 'gzip' } });
    expect(
      compose({ a: broken, b: withFiles({ path: '/a', contents: gzipped('b') }) }).errors,
    ).toEqual([]);
  });

  it('refuses a payload over the limit that is made of configs under it', () => {
    const half = 'a'.repeat(MAX_CONFIG_BYTES / 2);
    expect(
      compose({ a: withFiles(file('/a', half)), b: withFiles(file('/b', half)) }).errors,
    ).toEqual(['too-large']);
  });
});

describe('references', () => {
  const remote = { source: 'https://configs.example.test/a.ign' };

  it('resolves a compressed and verified data: merge', () => {
    const child = withFiles(file('/a', 'child'));
    const merge = [{ ...gzipped(child), verification: hashed(child) }];
    expect(compose({ a: referring({ merge }, withFiles(file('/a', 'parent'))) }).config).toEqual(
      child,
    );
  });

  it('lets a data: replace discard its own config and no other', () => {
    const replace = { source: dataUrl(withFiles({ path: '/new' })) };
    const { config, warnings } = compose({
      a: withFiles({ path: '/a' }),
      b: referring({ replace }, withFiles({ path: '/old' })),
    });
    expect(config).toEqual(withFiles({ path: '/a' }, { path: '/new' }));
    expect(warnings).toEqual(['replace-discards ignition.config.replace']);
  });

  it('locates a mistake in an inline config at its URL', () => {
    const merge = [{ source: dataUrl(withFiles({ path: 'a' })) }];
    expect(compose({ a: referring({ merge }) }).findings).toMatchObject([
      { file: 'a', line: 1, path: 'ignition.config.merge[0].source > storage.files[0].path' },
    ]);
  });

  it('refuses an empty inline config, which makes a node drop everything', () => {
    expect(compose({ a: referring({ merge: [{ source: 'data:,' }] }) }).errors).toEqual([
      'invalid-json ignition.config.merge[0].source',
    ]);
    expect(compose({ a: referring({ replace: { source: '' } }) }).errors).toEqual([
      'required ignition.config.replace.source',
    ]);
  });

  it('bounds how deeply configs nest', () => {
    let config = ignition();
    for (let depth = 0; depth < 70; depth++) config = referring({ merge: [gzipped(config)] });
    expect(compose({ a: config }).findings).toMatchObject([{ code: 'too-deep' }]);
  });

  it('passes a remote merge through, with a warning', () => {
    const { config, warnings } = compose({ a: referring({ merge: [remote] }), b: ignition() });
    expect(config).toEqual(referring({ merge: [remote] }));
    expect(warnings).toEqual(['remote-merge ignition.config.merge[0]']);
  });

  it('allows a remote replace only as the sole input', () => {
    const pointer = referring({ replace: remote });
    expect(compose({ a: pointer }).config).toEqual(pointer);
    expect(compose({ a: pointer, b: ignition() }).errors).toEqual([
      'remote-replace ignition.config.replace',
    ]);
    expect(compose({ a: referring({ merge: [{ source: dataUrl(pointer) }] }) }).errors).toEqual([
      'remote-replace ignition.config.merge[0].source > ignition.config.replace',
    ]);
  });
});

describe('findings', () => {
  it('come all at once, each with its file, line, column and path', () => {
    const { findings, payload } = compose({
      'a.ign': '{\n  "ignition": {"version": "3.3.0"},\n  "storage": {"files": [{"path": "a"}]}\n}',
      'b.yaml':
        'ignition: {version: 3.3.0}\nsystemd:\n  units:\n    - name: a\n      enable: true\n',
      'c.json': '{\n  "ignition"\n}',
    });
    expect(payload).toBeUndefined();
    expect(findings.map(formatFinding)).toEqual([
      'a.ign:3:34: error: storage.files[0].path: must start with /',
      'b.yaml:4:13: error: systemd.units[0].name: must end in a unit type, such as .service, .timer or .mount',
      'c.json:3:1: error: not valid JSON: expected a colon',
      'b.yaml:5:7: warning: systemd.units[0].enable: unknown key, ignored; did you mean enabled?',
    ]);
  });

  it('never quote a value', () => {
    const secret = 's3cr3t-0f-th3-p00l';
    const contents = {
      source: `data:,${secret} `,
      compression: secret,
      verification: { hash: secret },
    };
    const { findings } = compose({
      'a.ign': withFiles({ path: secret, mode: secret, contents, [secret]: 1 }),
      'b.ign': ignition(
        { systemd: { units: [{ name: secret, contents: `[A] ${secret}` }] } },
        secret,
      ),
      'c.ign': `{"a": ${secret}}`,
      'd.yaml': `a: "\\${secret}"`,
      'e.yaml': `a: *${secret}`,
      'f.yaml': `kind: ${secret}`,
    });
    expect(new Set(findings.map((finding) => finding.file)).size).toBe(6);
    expect(JSON.stringify(findings)).not.toContain('cr3t');
  });

  it('are formatted without control characters', () => {
    const [finding] = compose({ 'a\u001b[2J\n\u202e.ign': '' }).findings;
    expect(formatFinding(finding)).toBe('a\\u001b[2J\\u000a\\u202e.ign: error: the file is empty');
  });
});
