import { expect, it } from 'vitest';
import { compose, dataUrl, ignition } from '../configs.ts';

const raise = (sections: Record<string, unknown>, version = '2.2.0') =>
  compose({ 'a.ign': ignition(sections, version) });
const text = (source: string) => ({ source: `data:,${source}` });
const root = { filesystem: 'root' };

it.each([
  ['2.2.0', '3.0.0'],
  ['2.3.0', '3.0.0'],
  ['2.4.0', '3.1.0'],
])('raises %s to %s', (old, spec) => {
  expect(raise({}, old)).toMatchObject({ config: ignition({}, spec), findings: [] });
});

it('refuses an older spec', () => {
  expect(raise({}, '2.1.0').errors).toEqual(['spec-too-old ignition.version']);
});

it('keeps what spec 2 means by a file', () => {
  const files = [
    { ...root, path: '/a', contents: text('dropped'), mode: 384 },
    {
      ...root,
      path: '/a',
      contents: { ...text('a'), compression: '', verification: {} },
      append: false,
    },
    { ...root, path: '/a', contents: text('more'), append: true },
    { ...root, path: '/b//c', user: { id: 0, name: '' } },
    { ...root, path: '/d', contents: text('d'), overwrite: false },
    { ...root, path: '/e', contents: text('e'), append: true },
  ];
  const { config, findings } = raise({ storage: { files } });
  expect(findings).toEqual([]);
  expect(config.storage.files).toEqual([
    { path: '/a', overwrite: true, contents: text('a'), append: [text('more')] },
    { path: '/b/c', overwrite: true, contents: text(''), user: { id: 0 } },
    { path: '/d', overwrite: false, contents: text('d') },
    { path: '/e', append: [text('e')] },
  ]);
});

it('folds repeated units and users, and renames their old fields', () => {
  const { config } = raise({
    networkd: {},
    systemd: {
      units: [
        { name: 'a.service', enable: true },
        { name: 'a.service', mask: false, dropins: [{ name: 'b.conf' }] },
        { name: 'b.service', enabled: false },
      ],
    },
    passwd: {
      users: [
        { name: 'core', sshAuthorizedKeys: ['a', 'a'], create: { uid: 7 } },
        { name: 'core', sshAuthorizedKeys: ['b'] },
      ],
    },
  });
  expect(config.systemd.units).toEqual([
    { name: 'a.service', enabled: true, dropins: [{ name: 'b.conf' }] },
    { name: 'b.service', enabled: false },
  ]);
  expect(config.passwd.users).toEqual([{ name: 'core', uid: 7, sshAuthorizedKeys: ['a', 'b'] }]);
});

it('raises disks, filesystems and appended configs', () => {
  const append = [{ source: dataUrl(ignition({ passwd: { groups: [{ name: 'a' }] } }, '2.2.0')) }];
  const { config } = raise({
    ignition: { config: { append } },
    storage: {
      disks: [{ device: '/dev/a', partitions: [{ number: 1, start: 0, size: 0 }] }],
      filesystems: [
        { name: 'data', mount: { device: '/dev/a1', format: 'xfs', create: { force: true } } },
      ],
    },
  });
  expect(config).toEqual(
    ignition(
      {
        passwd: { groups: [{ name: 'a' }] },
        storage: {
          disks: [{ device: '/dev/a', partitions: [{ number: 1, startMiB: 0, sizeMiB: 0 }] }],
          filesystems: [{ device: '/dev/a1', format: 'xfs', wipeFilesystem: true }],
        },
      },
      '3.0.0',
    ),
  );
});

it('names each field that has no equivalent, and locates other errors in the old text', () => {
  const { errors } = raise({
    networkd: { units: [{ name: 'a.network' }] },
    storage: {
      disks: [{ device: '/dev/a', partitions: [{ number: 1, size: 2048 }] }],
      filesystems: [{ name: 'a', path: '/a' }, { mount: { device: '/dev/a', format: 'ntfs' } }],
      files: [{ filesystem: 'a', path: '/a' }],
    },
  });
  expect(errors).toEqual([
    'no-spec-3-equivalent networkd',
    'no-spec-3-equivalent storage.disks[0].partitions[0].size',
    'no-spec-3-equivalent storage.filesystems[0].path',
    'unknown-format storage.filesystems[1].mount.format',
    'no-spec-3-equivalent storage.files[0].filesystem',
  ]);
});
