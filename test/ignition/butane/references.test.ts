import { expect, test } from 'vitest';
import { localReferences } from '../../../src/ignition/butane/references.ts';

const referencesIn = (text: string) => localReferences({ name: 'a.bu', bytes: Buffer.from(text) });

test('lists each embedded file and tree once, by its normalized path', () => {
  const text = `
variant: fcos
version: 1.6.0
ignition: { config: { merge: [{ local: base.ign }] } }
passwd: { users: [{ name: core, ssh_authorized_keys_local: [keys/a.pub, ./keys//a.pub] }] }
storage:
  trees: [{ local: root/ }, { local: . }, { local: ../outside }]
  files:
    - { path: /a, contents: { local: /motd }, append: [{ local: x/../more }, { local: a/../../b }] }
systemd:
  units: [{ name: a.service, dropins: [{ name: a.conf, contents_local: a.conf }] }]
`;
  expect(referencesIn(text)).toEqual({
    files: ['a.conf', 'base.ign', 'keys/a.pub', 'more', 'motd'],
    trees: ['.', 'root'],
  });
});

test.each(['storage: { trees: [{ local: a }] }', 'variant: fcos\nlocal: ['])(
  'lists nothing for %j, which is not readable Butane',
  (text) => {
    expect(referencesIn(text)).toEqual({ files: [], trees: [] });
  },
);
