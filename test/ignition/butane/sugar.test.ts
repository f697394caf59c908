import { describe, expect, it } from 'vitest';
import { readFiles } from '../../../src/ignition/compose.ts';
import { Diagnostics } from '../../../src/ignition/diagnostics.ts';
import { bytesOf, compose, listed } from '../configs.ts';
import { butane, embedded, file, LOCAL, translate, tree } from './configs.ts';

function configOf(spec: string, body: string) {
  const { config, findings } = translate(butane(spec, body));
  expect(findings).toEqual([]);
  return config;
}

describe('local files', () => {
  it('embeds data byte for byte, and text as it was meant', () => {
    const body = `
ignition: {config: {merge: [{local: child.ign}]}}
passwd: {users: [{name: core, ssh_authorized_keys: [A], ssh_authorized_keys_local: [keys]}]}
storage: {files: [{path: /a, contents: {local: /motd}, append: [{local: ./binary}, {inline: ""}]}]}
systemd: {units: [{name: a.service, contents_local: a.service, dropins: [{name: a.conf, contents_local: a.service}]}]}`;
    const contents = '[Service]\nType=oneshot\n';
    const sshAuthorizedKeys = ['A', 'ssh-ed25519 B', 'ssh-ed25519 C'];
    const append = [embedded(Uint8Array.of(0xff, 0xff, 0)), embedded('')];
    expect(configOf('fcos 1.5', body)).toEqual({
      ignition: { version: '3.4.0' },
      passwd: { users: [{ name: 'core', sshAuthorizedKeys }, { name: 'child' }] },
      storage: { files: [{ path: '/a', contents: embedded('hello\r\n'), append }] },
      systemd: {
        units: [{ name: 'a.service', contents, dropins: [{ name: 'a.conf', contents }] }],
      },
    });
  });

  it('cannot embed without a folder', () => {
    const config = butane('fcos 1.5', 'storage: {trees: [{local: root}]}');
    expect(compose({ config }).errors).toEqual(['no-files-dir storage.trees[0].local']);
  });

  it.each([
    ['files: [{path: /a, append: [{local: motd}, {local: motd}]}]', 10, 'files[0].append[1]'],
    ['trees: [{local: root}, {local: root, path: /b}]', 60, 'trees[1]'],
  ])('counts each use in %s towards the limit', (body, bytesLeft, path) => {
    const diagnostics = new Diagnostics();
    diagnostics.budget.expandedBytes = bytesLeft;
    const bytes = bytesOf(butane('fcos 1.5', `storage: {${body}}`));
    readFiles([{ name: 'a.bu', bytes, local: LOCAL }], {}, diagnostics);
    expect(listed(diagnostics.findings())).toEqual([`too-large storage.${path}.local`]);
  });
});

describe('trees', () => {
  const [run, old] = [embedded('#!/bin/sh'), embedded('old')];

  it('adds files and links in the order of a walk', () => {
    expect(configOf('fcos 1.1', 'storage: {trees: [{local: root}]}').storage).toEqual({
      files: [
        { path: '/etc/run', mode: 0o755, contents: run },
        { path: '/etc-old', mode: 0o644, contents: old },
      ],
      links: [{ path: '/etc/link', target: '../elsewhere' }],
    });
  });

  it('sets owners and modes, except on the entries that it completes', () => {
    const body = `
storage:
  trees: [{local: root, path: /opt/, user: {name: core}, file_mode: 0640}]
  files: [{path: /opt/etc-old, mode: 0400}]
  links: [{path: /opt/etc/link, overwrite: true}]`;
    const user = { name: 'core' };
    expect(configOf('fcos 1.7', body).storage).toEqual({
      directories: ['/opt', '/opt/etc'].map((path) => ({ path, user, mode: 0o755 })),
      files: [
        { path: '/opt/etc-old', mode: 0o400, contents: old },
        { path: '/opt/etc/run', user, mode: 0o640, contents: run },
      ],
      links: [{ path: '/opt/etc/link', overwrite: true, target: '../elsewhere' }],
    });
  });

  it('embeds 10,000 files', () => {
    const names = Array.from({ length: 10_000 }, (_, index) => `${index % 7}/${index}`);
    const many = tree(Object.fromEntries(names.map((name) => [name, file(name)])));
    const local = { ...LOCAL, trees: new Map([['many', many]]) };
    const { config } = translate(butane('fcos 1.5', 'storage: {trees: [{local: many}]}'), {
      local,
    });
    expect(config.storage.files).toHaveLength(10_000);
    expect(config.storage.files[1]).toEqual({
      path: '/0/1001',
      mode: 420,
      contents: embedded('0/1001'),
    });
  });
});

describe('with_mount_unit', () => {
  const fsck = (device: string) =>
    `[Unit]\nRequires=systemd-fsck@${device}.service\nAfter=systemd-fsck@${device}.service\n\n`;

  it.each([
    [
      'fcos 1.1',
      'device: /dev/a-b, path: /.é x, format: xfs, mount_options: [ro, noatime]',
      String.raw`\x2e\xc3\xa9\x20x.mount`,
      `${fsck(String.raw`dev-a\x2db`)}[Mount]\nWhere=/.é x\nWhat=/dev/a-b\nType=xfs\nOptions=ro,noatime\n\n[Install]\nRequiredBy=local-fs.target`,
    ],
    [
      'fcos 1.6',
      'device: /dev/mapper/v, path: /var/.d, format: ext4',
      'var-.d.mount',
      `${fsck('dev-mapper-v')}[Mount]\nWhere=/var/.d\nWhat=/dev/mapper/v\nType=ext4\nOptions=_netdev\n\n[Install]\nRequiredBy=remote-fs.target`,
    ],
    [
      'fcos 1.4',
      'device: /dev/vdb, format: swap',
      'dev-vdb.swap',
      '[Swap]\nWhat=/dev/vdb\n\n[Install]\nRequiredBy=swap.target',
    ],
  ])('in %s, makes a unit for %s', (spec, filesystem, name, contents) => {
    const luks = '{name: v, device: /dev/c, clevis: {tang: [{url: "http://t", thumbprint: a}]}}';
    const body = `storage: {filesystems: [{${filesystem}, with_mount_unit: true}], luks: [${luks}]}`;
    expect(translate(butane(spec, body)).config.systemd.units).toEqual([
      { name, enabled: true, contents: `# Generated by Pilotlight\n${contents}` },
    ]);
  });

  it('lets the config adjust the unit', () => {
    const body = `
systemd: {units: [{name: a.service}, {name: var.mount, enabled: false}]}
storage: {filesystems: [{device: /dev/a, path: /var, format: xfs, with_mount_unit: true}]}`;
    expect(configOf('fcos 1.6', body).systemd.units).toEqual([
      { name: 'var.mount', enabled: false, contents: expect.stringContaining('Where=/var\n') },
      { name: 'a.service' },
    ]);
  });
});

describe('boot_device', () => {
  const made = (device: string, format: string, label: string) => ({
    device,
    format,
    label,
    wipeFilesystem: true,
  });
  const MIRROR = 'mirror: {devices: [/dev/a, /dev/b]}';
  const ROOT = { name: 'root', label: 'luks-root', wipeVolume: true };

  it.each([
    ['x86_64', 'bios-2 1 21686148', 'esp-2 127 C12A7328', 4],
    ['aarch64', 'reserved-2 1 8DA63339', 'esp-2 127 C12A7328', 4],
    ['ppc64le', 'prep-2 4 9E1A2D38', 'reserved-2 1 8DA63339', 2],
  ])('partitions the mirrored disks of %s', (layout, first, second, filesystems) => {
    const { storage } = configOf('fcos 1.3', `boot_device: {layout: ${layout}, ${MIRROR}}`);
    const described = storage.disks[1].partitions.map(
      ({ label, sizeMiB, typeGuid }: Record<string, string>) =>
        [label, sizeMiB, typeGuid?.slice(0, 8)].join(' ').trim(),
    );
    expect(described).toEqual([first, second, 'boot-2 384', 'root-2']);
    expect(storage.filesystems).toHaveLength(filesystems);
    expect(storage.filesystems.at(-1)).toEqual(made('/dev/md/md-root', 'xfs', 'root'));
  });

  it('encrypts a mirror, and lets the config adjust what it generates', () => {
    const body = `
boot_device: {layout: x86_64, ${MIRROR}, luks: {tpm2: true, discard: true}}
storage:
  disks: [{device: /dev/b, partitions: [{label: var}, {label: root-2, size_mib: 9000}]}]
  filesystems: [{device: /dev/mapper/root, format: ext4}]`;
    const { disks, raid, luks, filesystems } = configOf('fcos 1.7', body).storage;
    const members = (name: string) =>
      [1, 2].map((disk) => `/dev/disk/by-partlabel/${name}-${disk}`);
    expect(disks).toMatchObject(
      ['/dev/a', '/dev/b'].map((device) => ({ device, wipeTable: true })),
    );
    expect(disks[1].partitions.slice(3)).toEqual([
      { label: 'root-2', sizeMiB: 9000 },
      { label: 'var' },
    ]);
    expect(raid).toEqual([
      { name: 'md-boot', level: 'raid1', devices: members('boot'), options: ['--metadata=1.0'] },
      { name: 'md-root', level: 'raid1', devices: members('root') },
    ]);
    expect(luks).toEqual([
      { ...ROOT, device: '/dev/md/md-root', discard: true, clevis: { tpm2: true } },
    ]);
    expect(filesystems).toEqual([
      ...members('esp').map((device) => made(device, 'vfat', device.slice(-5))),
      made('/dev/md/md-boot', 'ext4', 'boot'),
      made('/dev/mapper/root', 'ext4', 'root'),
    ]);
  });

  it.each([
    ['s390x-eckd', 'device: /dev/dasdb', '/dev/dasdb2'],
    ['s390x-zfcp', 'device: /dev/sdb', '/dev/sdb4'],
    ['s390x-virt', '', '/dev/disk/by-partlabel/root'],
  ])('finds the root partition of %s', (layout, disk, device) => {
    const body = `boot_device: {layout: ${layout}, luks: {cex: {enabled: true}, ${disk}}}`;
    expect(configOf('fcos 1.6', body).storage).toEqual({
      luks: [{ ...ROOT, device, cex: { enabled: true } }],
      filesystems: [made('/dev/mapper/root', 'xfs', 'root')],
    });
  });

  it('generates nothing when it asks for nothing', () => {
    const body = 'boot_device: {layout: aarch64, luks: {tpm2: false}}';
    expect(configOf('fcos 1.6', body).storage).toBeUndefined();
  });
});

it('gives GRUB its users', () => {
  const body = 'grub: {users: [{name: a, password_hash: one}, {name: b, password_hash: two}]}';
  const text = 'set superusers="a b"\npassword_pbkdf2 a one\npassword_pbkdf2 b two\n';
  expect(configOf('fcos 1.5', body).storage).toEqual({
    filesystems: [{ device: '/dev/disk/by-label/boot', format: 'ext4', path: '/boot' }],
    files: [
      { path: '/boot/grub2/user.cfg', append: [embedded(`# Generated by Pilotlight\n\n${text}`)] },
    ],
  });
});
