import fc from 'fast-check';
import { gzipped, hashed } from './configs.ts';

/** `CASES=5000 SEED=2 npm test -- test/ignition` makes a long run. */
export function runs(quick: number) {
  return { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.CASES ?? quick) };
}

/** The specs that Debian's client, the oracle, reads. */
export const ORACLE_SPECS = ['3.0.0', '3.1.0', '3.2.0', '3.3.0'] as const;

const GUID = '0fc63daf-8483-4772-8e79-3d69d8477de4';
const UNIT = '[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n';
const HTTP = 'http://127.0.0.1:1/a';
const WRONG_TYPES = [null, 7, 1.5, 'text', true, [], {}, [null]];

type Fields = Record<string, fc.Arbitrary<unknown>>;

/**
 * Configs written without sight of the schema under test. Keys come from small sets, so that merges
 * collide. With `mistakes`, about one value in thirty is wrong. The fetch stage follows no URL in them.
 */
export function configs({ mistakes }: { mistakes: boolean }) {
  const mostly = (good: fc.Arbitrary<unknown>, bad: unknown[] = []) =>
    mistakes
      ? fc.oneof(
          { arbitrary: good, weight: 200 },
          { arbitrary: fc.constantFrom(...WRONG_TYPES), weight: 1 },
          { arbitrary: fc.constantFrom(undefined, ...bad), weight: 4 + 2 * bad.length },
        )
      : good;
  const one = (good: unknown[], bad?: unknown[]) => mostly(fc.constantFrom(...good), bad);
  const some = (required: Fields, optional: Fields = {}, rarity = 2) => {
    const maybe = Object.entries(optional).map(([name, arbitrary]) => [
      name,
      fc.oneof({ arbitrary: fc.constant(undefined), weight: rarity }, { arbitrary, weight: 1 }),
    ]);
    return mostly(fc.record({ ...required, ...Object.fromEntries(maybe) }));
  };
  const keyed = (item: fc.Arbitrary<unknown>, key?: string, minLength = 0) => {
    const selector = (value: unknown) => (key ? Object(value)[key] : value);
    const distinct = fc.uniqueArray(item, { selector, minLength, maxLength: 3 });
    const repeated = item.map((value) => [value, value]);
    return mistakes ? fc.oneof({ arbitrary: distinct, weight: 20 }, repeated) : distinct;
  };
  const flag = one([true, false, null]);
  const word = one(['a', 'b', 'c', '']);
  const words = fc.array(word, { maxLength: 2 });
  const name = one(['a', 'b', 'c']);
  const device = one(['/dev/a', '/dev/b', '/dev/c'], ['', 'dev/a', '/dev//a']);
  const label = (...bad: string[]) => one(['a', 'b'], bad);

  const headers = keyed(
    some({ name: one(['A', 'a', 'B'], ['']), value: one(['1', '2', '3', null], ['']) }),
    'name',
  );
  const sources = ['data:,a', 'data:;base64,Yg==', '', 's3://a/b', 'tftp://127.0.0.1/a'];
  const badSources = [
    'data:,a b',
    'data:;base64,Yg',
    'ftp://a/b',
    'gs://a/b',
    's3://a/b?versionId=',
    '/a',
    'arn:aws:s3:::a/b',
  ];
  const hash = one([hashed('a').hash], [hashed('a', 'sha256').hash, 'sha512-00', 'md5-00', '']);
  const resource = fc.oneof(
    some({ source: one(sources, badSources) }, { compression: one([''], ['xz', 'gzip']) }),
    some({ source: one([HTTP], sources) }, { httpHeaders: headers, verification: some({ hash }) }),
    fc.constant(gzipped('a')),
  );

  const owner = fc.oneof(some({ id: one([0, 7]) }, { name: one([''], ['a']) }), some({ name }));
  const mode = one([0, 0o644, 0o755, 0o4755, null], [-1, 0o10000, '0644']);
  const badPaths = ['', 'a', '/a/', '/a/../b', '/l/a', '/etc/systemd/system/a.service'];
  const node = (paths: string[], required: Fields, optional: Fields) => {
    const path = one([...paths, ...paths, '/shared'], badPaths);
    return keyed(
      some({ path, ...required }, { user: owner, group: owner, ...optional }, 4),
      'path',
    );
  };
  const append = fc.array(resource, { maxLength: 2 });

  const guid = one([GUID, GUID.toUpperCase(), ''], ['a-b']);
  const extent = { startMiB: one([0, 1, 10, 20]), sizeMiB: one([0, 9, 10]) };
  const partition = fc.oneof(
    some(
      { number: one([1, 2, 3], [0]) },
      {
        ...extent,
        guid,
        typeGuid: guid,
        resize: flag,
        wipePartitionEntry: flag,
        shouldExist: one([true], [false]),
      },
      1,
    ),
    some(
      { label: label('a:b', 'é'.repeat(19), 'a'.repeat(36), '') },
      { ...extent, number: one([0, 1]) },
    ),
  );
  const tang = some({ url: one([HTTP, `${HTTP}b`], ['ftp://a', '']), thumbprint: label('') });
  const custom = some(
    { pin: one(['sss', 'tang'], ['other', '']), config: label('') },
    { needsNetwork: flag },
  );
  const clevis = fc.oneof(
    some(
      {},
      {
        tpm2: flag,
        threshold: one([0, 1]),
        tang: keyed(tang, 'url'),
        custom: one([null], [{}, { pin: 'sss', config: 'a' }]),
      },
      1,
    ),
    some({ custom }),
  );
  const storage = some(
    {},
    {
      files: node(['/f', '/g', '/d/f'], { contents: resource }, { mode, overwrite: flag, append }),
      directories: node(['/d', '/e'], {}, { mode, overwrite: flag }),
      links: node(['/l', '/m'], { target: one(['/f', 'g'], ['', '/d', '../e']) }, { hard: flag }),
      disks: keyed(
        some({ device, partitions: keyed(partition, 'number') }, { wipeTable: flag }),
        'device',
      ),
      raid: keyed(
        some(
          {
            name,
            level: one(['raid1', '5', 'stripe'], ['raid2', '']),
            devices: keyed(device, undefined, Number(!mistakes)),
          },
          { spares: one([0], [1]), options: words },
        ),
        'name',
      ),
      filesystems: keyed(
        some(
          { device, format: one(['ext4', 'xfs', 'vfat', 'swap', 'btrfs'], ['none', 'ntfs', '']) },
          {
            label: label(...[12, 13, 16, 17].map((length) => 'a'.repeat(length))),
            path: one(['/var', ''], ['var']),
            uuid: word,
            wipeFilesystem: flag,
            options: words,
            mountOptions: words,
          },
        ),
        'device',
      ),
      luks: keyed(
        some(
          { name: label('a/b'), device },
          {
            clevis,
            keyFile: resource,
            label: label('a'.repeat(47), 'a'.repeat(48)),
            options: words,
            uuid: word,
            wipeVolume: flag,
          },
        ),
        'name',
      ),
    },
  );

  const contents = one(
    [UNIT, '', '[Unit]\n'],
    ['[Unit', '[Unit]\nword\n', `[A]\nb=${'c'.repeat(3000)}`],
  );
  const dropins = keyed(some({ name: one(['a.conf', 'b.conf'], ['a.cfg']) }, { contents }), 'name');
  const unitName = one(['a.service', 'b.timer', 'c@d.service'], ['a', 'a.conf']);
  const unit = some({ name: unitName }, { contents, enabled: flag, mask: flag, dropins }, 1);
  const account = { passwordHash: word, system: flag, shouldExist: flag };
  const user = some(
    { name },
    {
      ...account,
      sshAuthorizedKeys: keyed(word),
      groups: keyed(name),
      uid: one([0, 7]),
      gecos: word,
      homeDir: word,
      shell: word,
      primaryGroup: word,
      noCreateHome: flag,
      noLogInit: flag,
      noUserGroup: flag,
    },
  );
  const proxyUrl = one([HTTP], ['', 'socks5://127.0.0.1:1', '127.0.0.1:1']);

  return fc.record({
    ignition: some(
      { version: one([...ORACLE_SPECS, '3.2.0', '3.3.0'], ['3.3', '2.2.0', '3.2.0-experimental']) },
      {
        timeouts: some({}, { httpTotal: one([0, 60]), httpResponseHeaders: one([0, 60]) }),
        proxy: some({}, { httpProxy: proxyUrl, httpsProxy: proxyUrl, noProxy: keyed(name) }),
      },
    ),
    storage,
    systemd: some({}, { units: keyed(unit, 'name') }),
    passwd: some(
      {},
      {
        users: keyed(user, 'name'),
        groups: keyed(some({ name }, { ...account, gid: one([0, 7]) }), 'name'),
      },
    ),
    kernelArguments: some(
      {},
      {
        shouldExist: keyed(one(['a', 'x=1', 'x=2'])),
        shouldNotExist: keyed(one(['b', 'c', 'x=2'])),
      },
    ),
  }) as fc.Arbitrary<object>;
}

function concatenated(starts: string[], pieces: string[]) {
  const rest = fc.array(fc.constantFrom(...pieces), { maxLength: 8 });
  return fc.tuple(fc.constantFrom(...starts), rest).map((parts) => parts.flat().join(''));
}

const PUNCTUATION = [...' !"#$%&\'()*+,-./:;<=>?@[\\]^_`{|}~\n\té'];

export const urls = fc.oneof(
  concatenated(
    ['data:,', 'data:text/plain,'],
    [...PUNCTUATION, 'a', 'b', '%41', '%4', '%zz', '%C3'],
  ),
  concatenated(['data:;base64,'], ['YWJj', 'YQ==', 'YWI=', 'YR==', 'Y', '=', '-', '/+/+', '\n']),
  concatenated(
    ['data:', 'DATA:'],
    [
      'text/plain',
      'x-a/',
      'font/a',
      ';a=b',
      ';a="b c"',
      ';a=%',
      ';a=',
      ';base64',
      ';BASE64',
      ',',
      ',',
      ';',
    ],
  ),
  concatenated(
    ['http://', 'HTTPS://a', 'http:', 's3://a/', ''],
    [...PUNCTUATION, 'a', ':80', '[::1]', '%25', '%41', '%C3', '?versionId'],
  ),
);

export const unitTexts = concatenated(
  ['', '[Unit]\n', '[Unit]\n', '[Unit]\r\n'],
  [
    ...[
      '[A]',
      '[',
      ']',
      'a=b',
      'a=b\n',
      'a',
      '=',
      '# a',
      ';',
      '\\',
      '\\\n',
      '\\ \n',
      '\n',
      '\n',
      '\r\n',
      '\r',
      ' ',
      '\u00a0',
      '\u0085',
      '\ufeff',
    ],
    ...[1000, 2044, 2047, 2048, 4100].map((length) => 'x'.repeat(length)),
    ...['a=b\n'.repeat(500), '# é\n'.repeat(700)],
  ],
);
