import { expect, it } from 'vitest';
import { checkNodes } from '../../../src/ignition/overlay/check-nodes.ts';
import { bytesOf, ignition } from '../configs.ts';

const files = (path: string) => ({ storage: { files: [{ path }] } });
const links = (link: object) => ({ storage: { links: [{ path: '/l', ...link }] } });
const directory = { storage: { directories: [{ path: '/d' }] } };
const unit = (fields: object) => ({ systemd: { units: [{ name: 'a.service', ...fields }] } });
const contents = '[Unit]\n';

function codesOf(payload: object, config: object) {
  const overlay = { config: JSON.stringify(ignition(config)) };
  return checkNodes(bytesOf(ignition(payload)), [], [overlay])[0].map(({ code }) => code);
}

it.each([
  ['path-under-file', files('/a'), files('/a/b/c')],
  ['path-under-link', links({ target: '/a' }), files('/l/b')],
  ['hard-link-to-directory', links({ target: '/d', hard: true }), directory],
  ['path-of-unit', unit({ contents }), files('/etc/systemd/system/a.service')],
  [
    'path-of-unit',
    unit({ dropins: [{ name: 'a.conf', contents }] }),
    files('/etc/systemd/system/a.service.d/a.conf'),
  ],
])('finds %s, whichever of the two entries is in the payload', (code, one, other) => {
  expect([codesOf(one, other), codesOf(other, one)]).toEqual([[code], [code]]);
});

it('finds a hard link to a directory, when the link inherits that it is hard', () => {
  const { storage } = links({ target: '/a', hard: true });
  const payload = { storage: { ...storage, ...directory.storage } };
  expect(codesOf(payload, links({ target: '/d' }))).toEqual(['hard-link-to-directory']);
});

it('leaves a payload that is not valid alone to the full merge, in which a node may mend it', () => {
  const payload = { storage: { files: [{ path: '/d' }, { path: '/d/a' }] } };
  expect(codesOf(payload, files('/b'))).toEqual(['path-under-file']);
  expect(codesOf(payload, directory)).toEqual([]);
});
