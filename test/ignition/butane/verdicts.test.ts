import { expect, it } from 'vitest';
import { butane, ROLE, translate } from './configs.ts';

const storage = (list: string, item: string) => `storage: {${list}: [{${item}}]}`;
const contents = (fields: string) => storage('files', `path: /a, contents: {${fields}}`);
const mounted = (fields: string) =>
  storage('filesystems', `device: /dev/a, with_mount_unit: true, ${fields}`);
const partitions = (items: string) => storage('disks', `device: /dev/a, partitions: [${items}]`);
const besideTree = (list: string, item: string) =>
  `storage: {trees: [{local: root}], ${list}: [{${item}}]}`;
const unit = (fields: string) => `systemd: {units: [{name: a.service, ${fields}}]}`;
const user = (fields: string) => `passwd: {users: [{${fields}}]}`;
const boot = (fields: string) => `boot_device: {${fields}}`;
const MIRROR = 'mirror: {devices: [/dev/a, /dev/b]}';
const CEX = 'cex: {enabled: true}';

it.each([
  [
    'fcos 1.6',
    contents('inline: a, source: "data:,"'),
    'several-sources storage.files[0].contents.inline',
  ],
  [
    'fcos 1.6',
    contents('inline: a, local: motd'),
    'several-sources storage.files[0].contents.local',
  ],
  ['fcos 1.6', contents('local: absent'), 'local-unreadable storage.files[0].contents.local'],
  ['fcos 1.6', contents('local: a/../../motd'), 'local-outside storage.files[0].contents.local'],
  [
    'fcos 1.6',
    contents('local: motd, compression: gzip'),
    'invalid-gzip storage.files[0].contents.local',
  ],
  [
    'fcos 1.6',
    unit('contents: a, contents_local: motd'),
    'several-sources systemd.units[0].contents_local',
  ],
  ['fcos 1.6', unit('contents_local: binary'), 'not-text systemd.units[0].contents_local'],
  [
    'fcos 1.6',
    user('name: a, ssh_authorized_keys_local: [keys, absent]'),
    'local-unreadable passwd.users[0].ssh_authorized_keys_local[1]',
  ],
  ['fcos 1.6', storage('trees', 'path: /a'), 'required storage.trees[0].local'],
  ['fcos 1.6', storage('trees', 'local: odd'), 'local-unreadable storage.trees[0].local'],
  ['fcos 1.6', storage('trees', 'local: root, path: a'), 'path-not-absolute storage.trees[0].path'],
  [
    'fcos 1.6',
    besideTree('files', 'path: /etc/run, contents: {inline: a}'),
    'tree-conflict storage.trees[0].local',
  ],
  ['fcos 1.6', besideTree('directories', 'path: /etc/run'), 'tree-conflict storage.trees[0].local'],
  [
    'fcos 1.6',
    besideTree('links', 'path: /etc/link, target: a'),
    'tree-conflict storage.trees[0].local',
  ],
  ['fcos 1.6', mounted('path: /var'), 'required storage.filesystems[0].format'],
  ['fcos 1.3', mounted('format: swap'), 'required storage.filesystems[0].path'],
  [
    'fcos 1.6',
    mounted('format: xfs, path: /various'),
    'mount-point-read-only storage.filesystems[0].path',
  ],
  ['fcos 1.5', boot('layout: s390x-virt'), 'unknown-layout boot_device.layout'],
  [
    'fcos 1.6',
    boot('layout: x86_64, mirror: {devices: [/dev/a]}'),
    'mirror-of-one boot_device.mirror.devices',
  ],
  ['fcos 1.6', boot(`layout: s390x-virt, ${MIRROR}`), 'mirror-unsupported boot_device.mirror'],
  ['fcos 1.7', boot(MIRROR), 'layout-missing boot_device.mirror'],
  [
    'fcos 1.6',
    boot('layout: s390x-eckd, luks: {tpm2: true, device: /dev/sda}'),
    'boot-disk-name boot_device.luks.device',
  ],
  ['fcos 1.6', boot(`luks: {${CEX}}`), 'cex-unsupported boot_device.luks.cex'],
  [
    'fcos 1.6',
    boot(`layout: s390x-virt, luks: {${CEX}, tpm2: true}`),
    'cex-with-others boot_device.luks.cex',
  ],
  ['fcos 1.7', boot('luks: {device: /dev/sda}'), 'no-luks-method boot_device.luks'],
  ['fcos 1.5', 'grub: {users: [{name: a}]}', 'required grub.users[0].password_hash'],
  [
    'flatcar 1.1',
    storage('luks', 'name: a, device: /dev/a, clevis: {tpm2: false}'),
    'not-in-variant storage.luks[0].clevis',
  ],
  ['r4e 1.0', storage('disks', 'device: /dev/a'), 'not-in-variant storage.disks[0]'],
  ['fiot 1.0', 'kernel_arguments: {should_exist: [a]}', 'not-in-variant kernel_arguments'],
  ['openshift 4.14', 'kernel_arguments: {should_exist: [a]}', 'not-in-variant kernel_arguments'],
  ['openshift 4.22', user('name: admin'), 'not-in-variant passwd.users[0].name'],
  [
    'openshift 4.22',
    user('name: core, no_log_init: false'),
    'not-in-variant passwd.users[0].no_log_init',
  ],
  [
    'openshift 4.12',
    user('name: core, password_hash: a'),
    'not-in-variant passwd.users[0].password_hash',
  ],
  [
    'openshift 4.22',
    contents('source: "https://a/b"'),
    'not-in-variant storage.files[0].contents.source',
  ],
  [
    'openshift 4.9',
    contents('inline: a, compression: gzip'),
    'not-in-variant storage.files[0].contents.compression',
  ],
  [
    'openshift 4.10',
    storage('files', 'path: /a, mode: 04755'),
    'not-in-variant storage.files[0].mode',
  ],
  [
    'openshift 4.22',
    storage('filesystems', 'device: /dev/a, format: btrfs'),
    'not-in-variant storage.filesystems[0].format',
  ],
  ['openshift 4.22', storage('trees', 'local: root'), 'not-in-variant storage.trees[0]'],
  ['openshift 4.22', 'grub: {users: [{name: a, password_hash: b}]}', 'not-in-variant grub.users'],
  ['openshift 4.22', `metadata: {labels: {${ROLE}: worker}}`, 'required metadata.name'],
  ['openshift 4.22', 'metadata: {name: a, labels: {role: worker}}', 'required metadata.labels'],
  ['openshift 4.22', 'openshift: {kernel_type: fast}', 'unknown-kernel-type openshift.kernel_type'],
  ['openshift 4.22', 'openshift: {kernel_type: realtime}', 'needs-openshift openshift.kernel_type'],
  ['openshift 4.22', 'openshift: {fips: true}', 'needs-openshift openshift.fips'],
  [
    'openshift 4.19',
    boot(`layout: s390x-virt, luks: {${CEX}}`),
    'cex-argument-missing openshift.kernel_arguments',
  ],
])('%s refuses %s', (spec, body, error) => {
  expect(translate(butane(spec, body)).errors).toEqual([error]);
});

it.each([
  ['fcos 1.6', boot(MIRROR), ['layout-missing boot_device.mirror']],
  ['fcos 1.6', boot('luks: {device: /dev/sda}'), ['no-luks-method boot_device.luks']],
  ['fcos 1.7', storage('files', 'path: /a, mode: 644'), ['mode-not-octal storage.files[0].mode']],
  [
    'fcos 1.0',
    partitions('{label: boot, number: 1}'),
    ['reserved-label storage.disks[0].partitions[0].label'],
  ],
  ['flatcar 1.0', partitions('{label: boot, number: 1}'), []],
  [
    'fcos 1.6',
    partitions('{label: data}'),
    ['reuse-by-label storage.disks[0].partitions[0].number'],
  ],
  ['fcos 1.5', partitions('{label: data}'), []],
  [
    'fcos 1.3',
    partitions('{label: root, number: 4, size_mib: 8191}'),
    ['root-too-small storage.disks[0].partitions[0].size_mib'],
  ],
  [
    'fcos 1.3',
    partitions('{label: root, number: 4}, {number: 5}'),
    ['root-cannot-grow storage.disks[0].partitions[0]'],
  ],
  ['fcos 1.5', mounted('format: xfs, path: /srv'), []],
  ['openshift 4.22', mounted('format: xfs, path: /srv'), []],
  ['r4e 1.0', 'storage: {disks: []}\nkernel_arguments: {should_exist: []}', []],
  ['openshift 4.13', user('name: core, password_hash: a'), []],
  ['openshift 4.9', contents('inline: a'), []],
  ['openshift 4.22', 'openshift: {fips: false, kernel_type: default}', []],
])('%s accepts %s with the warnings %j', (spec, body, expected) => {
  const { errors, warnings } = translate(butane(spec, body));
  expect([errors, warnings]).toEqual([[], expected]);
});
