import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { Child } from '../support/child.ts';
import { findPrograms, programPath } from '../support/programs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { bytesOf, errorsOf, ignition, withFiles } from './configs.ts';

const programs = await findPrograms('ignition-validate');

const device = '/dev/a';
const storage = (sections: object, spec?: string) => ignition({ storage: sections }, spec);
const file = (fields: object) => withFiles({ path: '/a', ...fields });
const disk = (...partitions: object[]) => storage({ disks: [{ device, partitions }] });
const filesystem = (fields: object) => storage({ filesystems: [{ device, ...fields }] });
const raid = (fields: object) => storage({ raid: [{ name: 'a', devices: [device], ...fields }] });
const luks = (fields: object, spec?: string) =>
  storage({ luks: [{ name: 'a', device, ...fields }] }, spec);
const link = (fields: object) =>
  storage({ directories: [{ path: '/d' }], links: [{ path: '/l', ...fields }] });
const unit = (fields: object) =>
  ignition({ systemd: { units: [{ name: 'a.service', ...fields }] } });
const besideLink = (path: string) =>
  storage({ links: [{ path: '/l', target: 'a' }], files: [{ path: '/l-1' }, { path }] });
const extent = (number: number, startMiB: number, sizeMiB: number) => ({
  number,
  startMiB,
  sizeMiB,
});
const sss = { pin: 'sss', config: '{}' };

/** Rules that random configs seldom meet, each with a config on either side of it. */
const RULES: [code: string, valid: object, broken: object][] = [
  ['path-not-clean', file({ path: '/a/...' }), file({ path: '/a/..' })],
  ['path-under-link', besideLink('/l2/a'), besideLink('/l/a')],
  ['mode-out-of-range', file({ mode: 0o7777 }), file({ mode: 0o10000 })],
  [
    'overwrite-without-source',
    file({ overwrite: true, contents: { source: '' } }),
    file({ overwrite: true }),
  ],
  [
    'owner-id-and-name',
    file({ group: { id: 0, name: '' } }),
    file({ group: { id: 0, name: 'a' } }),
  ],
  ['hard-link-to-directory', link({ target: '/d' }), link({ target: '/d/', hard: true })],
  ['duplicate', link({ target: 'a' }), link({ path: '/d', target: 'a' })],
  [
    'hash-without-source',
    file({ contents: { verification: {} } }),
    file({ contents: { verification: { hash: `sha256-${'0'.repeat(64)}` } } }),
  ],
  [
    'partitions-overlap',
    disk(extent(1, 10, 0), extent(2, 1, 9)),
    disk(extent(1, 10, 0), extent(2, 1, 10)),
  ],
  [
    'duplicate',
    disk({ number: 1, label: 'a' }, { label: 'b' }),
    disk({ number: 1, label: 'a' }, { label: 'a' }),
  ],
  ['required', disk({ label: '' }), disk({ number: 0 })],
  ['label-too-long', disk({ label: 'é'.repeat(18) }), disk({ label: 'é'.repeat(19) })],
  ['invalid-guid', disk({ number: 1, typeGuid: '' }), disk({ number: 1, typeGuid: '8300' })],
  [
    'deleted-partition-described',
    disk({ number: 1, shouldExist: false }),
    disk({ number: 1, shouldExist: false, sizeMiB: 0 }),
  ],
  [
    'partition-unnumbered',
    disk({ number: 1, shouldExist: false }, { number: 2 }),
    disk({ number: 1, shouldExist: false }, { label: 'a' }),
  ],
  ['required', filesystem({ wipeFilesystem: false }), filesystem({ wipeFilesystem: true })],
  ...Object.entries({ ext4: 16, xfs: 12, vfat: 11, swap: 15, btrfs: 256 }).map(
    ([format, length]): [string, object, object] => [
      'label-too-long',
      filesystem({ format, label: 'a'.repeat(length) }),
      filesystem({ format, label: 'a'.repeat(length + 1) }),
    ],
  ),
  ['raid-spares', raid({ level: 'mirror', spares: 1 }), raid({ level: 'raid0', spares: 1 })],
  ['unknown-raid-level', raid({ level: '10' }), raid({ level: 'RAID1' })],
  ['required', raid({ level: 'linear' }), raid({ level: 'linear', devices: [] })],
  ['name-has-slash', luks({}), luks({ name: 'a/b' })],
  ['label-too-long', luks({ label: 'a'.repeat(47) }), luks({ label: 'a'.repeat(48) })],
  [
    'required',
    luks({ clevis: { tang: [{ url: 'http://a', thumbprint: 'a' }] } }),
    luks({ clevis: { tang: [{ url: 'http://a' }] } }),
  ],
  ['required', luks({ clevis: { custom: sss } }), luks({ clevis: { custom: { pin: 'sss' } } })],
  [
    'custom-pin-with-others',
    luks({ clevis: { custom: sss, threshold: 0 } }),
    luks({ clevis: { custom: sss, threshold: 1 } }),
  ],
  [
    'custom-pin-with-others',
    luks({ clevis: { custom: {}, tpm2: true } }),
    luks({ clevis: { custom: {}, tpm2: true } }, '3.2.0'),
  ],
  ['dropin-not-conf', unit({ dropins: [{ name: 'a.conf' }] }), unit({ dropins: [{ name: 'a' }] })],
  [
    'invalid-unit',
    unit({ contents: '[A]\na=b \\\n c' }),
    unit({ contents: '[A]\r\na=b \\\r\n c' }),
  ],
];

describe.each(RULES)('rule %#, %s', (code, valid, broken) => {
  it('refuses only the broken config', () => {
    expect(errorsOf(valid)).toEqual([]);
    expect(errorsOf(broken).map((error) => error.split(' ')[0])).toEqual([code]);
  });

  it.skipIf(!programs)('is one that ignition-validate has too', async () => {
    const dir = writeFiles(scratchDir(), { valid: bytesOf(valid), broken: bytesOf(broken) });
    const program = await programPath('ignition-validate');
    const exits = ['valid', 'broken'].map((name) => new Child([program, join(dir, name)]).exited);
    expect(await Promise.all(exits)).toEqual([0, 1]);
  });
});

describe('rules of clients newer than the installed one', () => {
  const errorsAt = (source: string) =>
    errorsOf(storage({ files: [{ path: '/a', contents: { source } }] }, '3.4.0'));

  it.each([
    ['arn:aws:s3:::a/b', 'arn:aws:S3:::a/b'],
    ['ARN:aws:s3:r:1:accesspoint/a/b', 'arn:aws:s3:r:1:accesspoint/a'],
    ['http://[fd00::1]:80/', 'http://[fd00:1]:80/'],
    ['http://[::ffff:192.0.2.1]/', 'http://[192.0.2.1]/'],
    ['http://[fe80::1%25eth0]/', 'http://[host]/'],
    ['http://a/[::1]', 'http://a[::1]/'],
  ])('take %s and refuse %s', (valid, broken) => {
    expect(errorsAt(valid)).toEqual([]);
    expect(errorsAt(broken)).toEqual(['invalid-url storage.files[0].contents.source']);
  });

  it.each(['{', '1e999', '{"a":[-1e999]}'])('refuse %s as an advertisement', (broken) => {
    const tang = { url: 'http://a', thumbprint: 'a' };
    const advertising = (advertisement: string) =>
      errorsOf(luks({ clevis: { tang: [{ ...tang, advertisement }] } }, '3.4.0'));
    expect(advertising('{"a":[1e99]}')).toEqual([]);
    expect(advertising(broken)).toEqual([expect.stringMatching(/^invalid-advertisement /)]);
  });
});
