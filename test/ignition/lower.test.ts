import { expect, it } from 'vitest';
import { checkPayload } from '../../src/ignition/check.ts';
import { lowerPayload } from '../../src/ignition/lower.ts';
import { SPECS, type Spec } from '../../src/ignition/spec.ts';
import { bytesOf, dataUrl, gzipped, hashed, ignition, listed, parse } from './configs.ts';

function lower(sections: Record<string, unknown>, spec: Spec, from = '3.6.0') {
  const { payload, findings } = lowerPayload(bytesOf(ignition(sections, from)), spec);
  return { config: parse(payload), blockers: listed(findings).map((error) => error.split(' ')[1]) };
}
const file = (fields: object) => ({ storage: { files: [{ path: '/a', ...fields }] } });
const luks = (fields: object) => ({
  storage: { luks: [{ name: 'a', device: '/dev/a', ...fields }] },
});
const filesystem = (fields: object) => ({
  storage: { filesystems: [{ device: '/dev/a', format: 'xfs', ...fields }] },
});

it('returns the very bytes of a payload that is old enough', () => {
  const bytes = bytesOf(' {"ignition": {"version": "3.2.0"}, "unknown": 1}');
  expect(lowerPayload(bytes, '3.2.0')).toEqual({ payload: bytes, findings: [] });
});

it.each<[string, Spec, Record<string, unknown>]>([
  ['ignition.proxy', '3.1.0', { ignition: { proxy: { noProxy: ['a'] } } }],
  [
    'ignition.config.merge[0].compression',
    '3.1.0',
    { ignition: { config: { merge: [{ source: 'http://a', compression: 'gzip' }] } } },
  ],
  [
    'storage.files[0].contents.httpHeaders',
    '3.1.0',
    file({ contents: { source: 'http://a', httpHeaders: [{ name: 'a', value: 'b' }] } }),
  ],
  [
    'storage.files[0].contents.verification.hash',
    '3.1.0',
    file({ contents: { source: 'data:,a', verification: hashed('a', 'sha256') } }),
  ],
  ['storage.filesystems[0].mountOptions', '3.1.0', filesystem({ mountOptions: ['ro'] })],
  ['storage.luks', '3.2.0', luks({})],
  [
    'storage.disks[0].partitions[0].resize',
    '3.2.0',
    { storage: { disks: [{ device: '/a', partitions: [{ number: 1, resize: true }] }] } },
  ],
  [
    'passwd.users[0].shouldExist',
    '3.2.0',
    { passwd: { users: [{ name: 'a', shouldExist: false }] } },
  ],
  ['storage.files[0].contents.source', '3.2.0', file({ contents: { source: 'gs://a/b' } })],
  ['kernelArguments', '3.3.0', { kernelArguments: { shouldExist: ['a'] } }],
  ['storage.filesystems[0].format', '3.3.0', filesystem({ format: 'none' })],
  ['storage.luks[0].discard', '3.4.0', luks({ discard: true })],
  ['storage.luks[0].openOptions', '3.4.0', luks({ openOptions: ['a'] })],
  [
    'storage.luks[0].clevis.tang[0].advertisement',
    '3.4.0',
    luks({ clevis: { tang: [{ url: 'http://a', thumbprint: 'a', advertisement: '{}' }] } }),
  ],
  ['storage.files[0].contents.source', '3.4.0', file({ contents: { source: 'arn:aws:s3:::a/b' } })],
  ['storage.luks[0].cex', '3.5.0', luks({ cex: { enabled: true } })],
  ['storage.files[0].mode', '3.6.0', file({ mode: 0o4755 })],
  [
    'storage.luks[0].clevis.custom.pin',
    '3.6.0',
    luks({ clevis: { custom: { pin: 'own', config: '{}' } } }),
  ],
])('takes %s down to %s and no further', (path, oldest, sections) => {
  expect(lower(sections, oldest).config).toEqual(ignition(sections, oldest));
  expect(lower(sections, SPECS[SPECS.indexOf(oldest) - 1])).toEqual({ blockers: [path] });
});

it('drops newer fields that say nothing', () => {
  const sections = {
    ...luks({ discard: false, cex: { enabled: false }, openOptions: [] }),
    kernelArguments: {},
  };
  expect(lower(sections, '3.2.0').config).toEqual(ignition(luks({}), '3.2.0'));
});

it('keeps mode bits that had no effect in the first place', () => {
  expect(lower(file({ mode: 0o1777 }), '3.2.0', '3.5.0').config).toEqual(
    ignition(file({ mode: 0o1777 }), '3.2.0'),
  );
});

it('lowers a config inside the payload too', () => {
  const merge = [{ source: dataUrl(ignition(file({}), '3.5.0')) }];
  expect(lower({ ignition: { config: { merge } } }, '3.2.0', '3.2.0').config).toEqual(
    ignition(file({}), '3.2.0'),
  );
});

it('lowers the version in the encapsulated MachineConfig, and nothing else in it', () => {
  const inner = (version: string) => ({
    spec: { config: ignition({}, version), osImageURL: 'a:3.5.0' },
  });
  const path = '/etc/ignition-machine-config-encapsulated.json';
  const contents = { ...gzipped(inner('3.5.0')), verification: hashed(inner('3.5.0')) };
  const [lowered] = lower(file({ path, contents }), '3.2.0').config.storage.files;
  expect(lowered.contents).toEqual({
    source: `data:,${encodeURIComponent(JSON.stringify(inner('3.2.0')))}`,
  });
});

it.each([
  ['3.4.0', '3.0.0'],
  ['3.0.0', '3.4.0'],
])('lowers a payload of %s that is replaced by an inline one of %s', (outer, inner) => {
  const replace = { source: dataUrl(ignition(file({}), inner)) };
  const sections = { ignition: { config: { replace } } };
  expect(checkPayload(bytesOf(ignition(sections, outer))).summary?.spec).toBe('3.4.0');
  expect(lower(sections, '3.2.0', outer).config).toEqual(ignition(file({}), '3.2.0'));
});
