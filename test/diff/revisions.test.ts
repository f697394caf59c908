import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { applyPatch } from 'diff';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatDiff } from '../../src/diff/format.ts';
import { diffRevisions } from '../../src/diff/revisions.ts';
import { type Detail, diffSchema } from '../../src/diff/schema.ts';
import { CONFIG } from '../../src/ignition/schema.ts';
import type { Shape } from '../../src/ignition/shape.ts';

const revision = (config: object) => ({
  payload: Buffer.from(JSON.stringify({ ignition: { version: '3.5.0' }, ...config })),
});
const diff = (from: object, to: object, detail: Detail = 'masked') =>
  diffSchema.parse(diffRevisions(revision(from), revision(to), detail));
const inline = (data: string | Buffer) => ({
  source: `data:;base64,${Buffer.from(data).toString('base64')}`,
});
const gzipped = (text: string) => ({ ...inline(gzipSync(text)), compression: 'gzip' });
const file = (contents: object, more = {}) => ({
  storage: { files: [{ path: '/etc/a', contents, ...more }] },
});
const sha256 = (data: string | Buffer) => createHash('sha256').update(data).digest('hex');

test('a word in a gzipped file shows as that file and that line', () => {
  const text = Array.from({ length: 100 }, (_, line) => `line ${line + 1}\n`).join('');
  const result = diff(file(gzipped(text)), file(gzipped(text.replace('line 50', 'word 50'))));
  expect(formatDiff(result)).toEqual([
    'changed file /etc/a',
    '  contents: 792 B -> 792 B',
    '@@ -47,7 +47,7 @@',
    ...[' line 47', ' line 48', ' line 49', '-line 50', '+word 50'],
    ...[' line 51', ' line 52', ' line 53'],
    '',
    '1 change.',
  ]);
});

test('another encoding, an empty section and the order of files are no change', () => {
  const other = { path: '/etc/b', contents: inline('b') };
  const from = { storage: { files: [{ path: '/etc/a', contents: gzipped('a b') }, other] } };
  const contents = { source: 'data:,a%20b', compression: '', verification: {} };
  const files = [other, { path: '/etc/a', contents, user: {}, append: [], mode: null }];
  const to = { storage: { files, links: null }, passwd: {} };
  expect(diff(from, to)).toMatchObject({ differs: false, samePayload: false, changes: [] });
});

test('shows modes, owners, units, users, disks and arguments', () => {
  const config = (n: number) => ({
    kernelArguments: { shouldExist: ['quiet', `level=${n}`] },
    passwd: { users: [{ name: `user${n}` }] },
    storage: {
      files: [{ path: '/etc/a', mode: 0o644 + n, user: { id: n } }],
      disks: [{ device: '/dev/sda', partitions: [{ label: 'var', sizeMiB: n }] }],
    },
    systemd: { units: [{ name: 'a.service', dropins: [{ name: 'b.conf', contents: `${n}\n` }] }] },
  });
  expect(formatDiff(diff(config(0), config(1))).join('\n')).toBe(`changed file /etc/a
  mode: 0644 -> 0645
  user.id: 0 -> 1
changed unit a.service
  dropins[b.conf].contents: 2 B -> 2 B
@@ -1,1 +1,1 @@
-0
+1
removed user user0
added user user1
changed disk /dev/sda
  partitions[label var].sizeMiB: 0 -> 1
changed section kernelArguments
  shouldExist: removed level=0
  shouldExist: added level=1

6 changes.`);
});

/** For each scalar that the schema has, a function that builds a config with only that one. */
function* scalars(shape: Shape, path = ''): Generator<[string, (n: number) => unknown]> {
  if (shape.kind === 'object') {
    for (const [name, field] of Object.entries(shape.fields)) {
      for (const [at, make] of scalars(field, `${path}.${name}`))
        yield [at, (n) => ({ [name]: make(n) })];
    }
  } else if (shape.kind === 'list') {
    for (const [at, make] of scalars(shape.item, path)) yield [at, (n) => [make(n)]];
  } else if (shape.kind === 'string') yield [path, (n) => `value-${n}`];
  else yield [path, (n) => (shape.kind === 'boolean' ? n > 0 : n)];
}

test('every field of the schema is reported when it is changed, added or removed', () => {
  const all = [...scalars(CONFIG)];
  expect(all.length).toBeGreaterThan(100);
  for (const [path, make] of all) {
    const [a, b] = [make(0) as object, make(1) as object];
    for (const detail of ['list', 'masked', 'secrets'] as const) {
      const results = [diff(a, b, detail), diff({}, a, detail), diff(a, {}, detail)];
      expect(
        results.map(({ differs }) => differs),
        path,
      ).toEqual([true, true, true]);
    }
  }
});

test.each([
  ['an unknown section', { extra: 1 }, { extra: 2 }],
  ['an unknown field', file({}, { constructor: 1 }), file({}, { constructor: 2 })],
  ['an empty file and none', file({}), file(inline(''))],
  ['a byte order mark', file(inline('a')), file(inline('\ufeffa'))],
  [
    'the order of arguments',
    { kernelArguments: { shouldExist: ['a=1', 'a=2'] } },
    { kernelArguments: { shouldExist: ['a=2', 'a=1'] } },
  ],
  [
    'the order of users',
    { passwd: { users: [{ name: 'a' }, { name: 'b' }] } },
    { passwd: { users: [{ name: 'b' }, { name: 'a' }] } },
  ],
  [
    'the order of appended data',
    file({}, { append: [inline('a'), inline('b')] }),
    file({}, { append: [inline('b'), inline('a')] }),
  ],
])('reports %s', (_, from, to) => {
  expect(diff(from, to).differs).toBe(true);
});

test('the lines turn the old text into the new', () => {
  const text = fc.array(fc.constantFrom('a', 'b', '\n', '\n', '\r\n', '\\', '-'), {
    maxLength: 60,
  });
  const property = fc.property(text, text, (a, b) => {
    const [from, to] = [a.join(''), b.join('')];
    fc.pre(from !== to);
    const { lines = [] } = diff(file(inline(from)), file(inline(to))).changes[0].fields[0];
    expect(applyPatch(from, `${lines.join('\n')}\n`, { autoConvertLineEndings: false })).toBe(to);
  });
  fc.assert(property, { seed: 1 });
});

test('binary data, and text that is too large, show as sizes and digests', () => {
  const [binary, large] = [Buffer.from([0xff, 0]), `${'x'.repeat(5_000_000)}\n`];
  for (const [data, omitted] of [[binary, 'binary'] as const, [large, 'too-large'] as const]) {
    const result = diff(file(inline('a')), file(inline(data)));
    const toData = { bytes: data.length, digest: sha256(data) };
    const fromData = { bytes: 1, digest: sha256('a') };
    expect(result.changes[0].fields).toEqual([
      { path: 'contents', action: 'changed', fromData, toData, omitted },
    ]);
    expect(formatDiff(result)[1]).toContain(toData.digest);
  }
});

test('control characters stay text', () => {
  const files = [{ path: '/etc/\u001b[2J\n', contents: inline('\tx\u001b[31m\r\u202e\u009b\n') }];
  const lines = formatDiff(diff({}, { storage: { files } }));
  expect(lines[0]).toBe(String.raw`added file /etc/\u001b[2J\u000a`);
  expect(lines).toContain(`+\t${String.raw`x\u001b[31m\u000d\u202e\u009b`}`);
});

describe('secrets', () => {
  const hashed = (text: string) => ({
    ...inline(text),
    verification: { hash: `sha256-${sha256(text)}` },
  });
  const key = '-----BEGIN OPENSSH PRIVATE KEY-----\n';
  const cases: Record<string, (secret: string) => object> = {
    'a password hash': (passwordHash) => ({ passwd: { users: [{ name: 'a', passwordHash }] } }),
    'a hash in a file': (secret) => file(inline(`root:$6$salt$${secret}:1\n`)),
    'a private key': (secret) => file(gzipped(key + secret)),
    'a key in a kubeconfig': (secret) => file(inline(`${secret}\nkey-data: ${btoa(key)}`)),
    'a key in a unit': (secret) => ({
      systemd: { units: [{ name: 'a', contents: key + secret }] },
    }),
    'a private file': (secret) => file(hashed(secret), { mode: 0o600, append: [inline(secret)] }),
    'a file in a private directory': (secret) => ({
      storage: { ...file(inline(secret)).storage, directories: [{ path: '/etc', mode: 0o700 }] },
    }),
    'a LUKS key': (secret) => ({ storage: { luks: [{ name: 'a', keyFile: hashed(secret) }] } }),
    'a header': (value) => file({ source: 'https://a/b', httpHeaders: [{ name: 'A', value }] }),
    'a signed URL': (secret) => file({ source: `https://a/b?signature=${secret}` }),
    "a proxy's password": (secret) => ({
      ignition: { proxy: { httpProxy: `http://a:${secret}@b` } },
    }),
    'an embedded config': (secret) => ({ ignition: { config: { merge: [inline(secret)] } } }),
    'an unknown field': (secret) => ({ passwd: { users: [{ name: 'a', password: secret }] } }),
  };

  test.each(Object.entries(cases))('%s is masked unless it is asked for', (_, make) => {
    for (const from of [{}, make('hunter1')]) {
      const masked = JSON.stringify(diff(from, make('hunter2')));
      expect(masked).toContain('"omitted":"masked"');
      expect(masked).not.toMatch(/hunter|[\da-f]{64}/);
      expect(JSON.stringify(diff(from, make('hunter2'), 'secrets'))).toContain('hunter2');
    }
  });

  test('a file that stops being private is masked', () => {
    const result = diff(file(inline('hunter1'), { mode: 0o600 }), file(inline('hunter2')));
    expect(JSON.stringify(result)).not.toContain('hunter');
  });

  test('the list names the fields, and holds no value', () => {
    const config = (word: string) => ({
      ...file(inline(word)),
      kernelArguments: { shouldExist: [word] },
      ignition: { config: { merge: [{ source: `https://a/${word}` }] } },
    });
    const result = diff(config('hunter1'), config('hunter2'), 'list');
    expect(result.changes.map(({ name }) => name)).toEqual([
      '/etc/a',
      'ignition',
      'kernelArguments',
    ]);
    expect(result.changes[0].fields).toEqual([{ path: 'contents', action: 'changed' }]);
    expect(JSON.stringify(result)).not.toContain('hunter');
  });
});
