import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDiff } from '../../src/diff/format.ts';
import { diffRevisions } from '../../src/diff/revisions.ts';
import { overlayPayload } from '../../src/ignition/overlay/merge.ts';
import { configWith } from '../support/configs.ts';
import { templateOf } from '../support/machines.ts';

const machine = (name: string, more = {}) => ({
  name,
  pool: 'worker',
  variables: { name, pool: 'worker', ip: name, ...more },
});
const template = (text: string, name = 'a.bu.tpl') => ({ name, bytes: Buffer.from(text) });
const base = {
  payload: Buffer.from(configWith({ '/etc/own': 'shared', '/etc/motd': 'hello' })),
  templates: [template(templateOf('{{.ip}}\\n'))],
  machines: [machine('a'), machine('b')],
};
const diff = (changes: object) => diffRevisions(base, { ...base, ...changes }, 'masked');

test('a change of the payload affects all machines, unless a template overrides it', () => {
  const payload = (files: object) =>
    Buffer.from(configWith({ '/etc/own': 'shared', '/etc/motd': 'hello', ...files }));
  expect(diff({ payload: payload({ '/etc/motd': 'bye' }) })).toMatchObject({
    affected: ['a', 'b'],
    machineGroups: [],
  });
  expect(diff({ payload: payload({ '/etc/own': 'other' }) })).toMatchObject({
    differs: true,
    affected: [],
    machineGroups: [{ machines: ['a', 'b'], overridden: [{ kind: 'file', name: '/etc/own' }] }],
  });
});

test('a changed row shows in what its machine gets', () => {
  const lines = formatDiff(diff({ machines: [machine('a'), machine('b', { ip: 'c' })] }));
  expect(lines.join('\n')).toBe(`changed machine b
  ip: changed (masked)

On b:
changed file /etc/own
  contents: 2 B -> 2 B
@@ -1,1 +1,1 @@
-b
+c

1 change. Machines affected, 1 of 2: b
Secrets are masked; --show-secrets shows them.`);
});

test('a change that machines have in common is listed once', () => {
  const templates = [template(`${templateOf('{{.ip}}!')}    - path: /etc/common\n`)];
  expect(diff({ templates }).machineGroups).toMatchObject([
    { machines: ['a', 'b'], changes: [{ name: '/etc/common' }] },
    { machines: ['a'], changes: [{ name: '/etc/own' }] },
    { machines: ['b'], changes: [{ name: '/etc/own' }] },
  ]);
});

test('a setting affects the machines if it changes what they get', () => {
  expect(diff({ settings: { checkIn: 'true' } }).affected).toEqual(['a', 'b']);
  expect(diff({ settings: { checkInWithin: '1h' } })).toMatchObject({
    differs: true,
    affected: [],
  });
});

test('machines that come, go or break are affected', () => {
  const result = diff({ machines: [machine('b', { ip: '' }), machine('c')] });
  expect(result.affected).toEqual(['b', 'c', 'a']);
  expect(result.machineGroups[0].errors).toEqual([expect.stringMatching(/a.bu.tpl:6.*needs ip/)]);
});

test('a boot script affects the machines whose values it uses', () => {
  const from = { ...base, templates: [template('#!ipxe\nkernel {{.ip}}', 'boot.ipxe.tpl')] };
  const machines = [machine('a', { ip: 'c' }), machine('b', { unused: 'x' })];
  expect(diffRevisions(from, { ...from, machines }, 'masked').affected).toEqual(['a']);
});

test('a private file from a template is masked, in the template and in the row too', () => {
  const templates = [template(`${templateOf('hunter1 {{.key}}')}      mode: 0600\n`)];
  const machines = [machine('a', { key: 'hunter2' })];
  expect(JSON.stringify(diff({ templates, machines }))).not.toContain('hunter');
  const shown = diffRevisions(base, { ...base, templates, machines }, 'secrets');
  expect(JSON.stringify(shown)).toContain('hunter1 hunter2');
});

test.each([
  ['its mode', 'files: [{ path: /etc/motd, mode: 0600 }]'],
  ['its directory', 'directories: [{ path: /etc, mode: 0700 }]'],
])("a file of the payload is masked if only a template's %s makes it private", (_, storage) => {
  const templates = [template(`variant: fcos\nversion: 1.3.0\nstorage: { ${storage} }`)];
  const payload = Buffer.from(configWith({ '/etc/own': 'shared', '/etc/motd': 'hunter2' }));
  for (const [from, to] of [
    [{ templates }, { templates }],
    [{ templates }, {}],
    [{}, { templates }],
  ]) {
    const result = diffRevisions({ ...base, ...from }, { ...base, ...to, payload }, 'masked');
    expect(result.changes[0]).toMatchObject({ name: '/etc/motd', fields: [{ omitted: 'masked' }] });
    expect(JSON.stringify(result)).not.toContain('hunter');
  }
});

test('what a template from a Secret gives a machine is masked', () => {
  const templates = [{ ...template(templateOf('hunter2')), isSecret: true }];
  const result = diff({ templates });
  expect(result.machineGroups[0].changes).toMatchObject([{ name: '/etc/own' }]);
  expect(JSON.stringify(result)).not.toContain('hunter');
});

test('a machine that fails only its boot script still has its changes shown', () => {
  const boot = template('#!ipxe\nkernel {{.absent}}', 'boot.ipxe.tpl');
  const { machineGroups } = diff({ templates: [template(templateOf('new')), boot] });
  expect(machineGroups[0].errors).toEqual([expect.stringMatching(/stops only its network boot/)]);
  expect(machineGroups.flatMap(({ changes }) => changes)).toMatchObject([
    { name: '/etc/own' },
    { name: '/etc/own' },
  ]);
});

test('what is reported for a machine is the diff of the whole configs that it gets', () => {
  const config = (words: string[]) => {
    const word = fc.constantFrom(...words);
    const entries = (paths: string[]) =>
      fc
        .subarray(paths)
        .chain((chosen) =>
          fc.tuple(...chosen.map((path) => fc.tuple(fc.constant(path), word, fc.nat(2)))),
        );
    return fc
      .tuple(entries(['/a', '/b', '/etc/hostname']), fc.subarray(['x', 'y']))
      .map(([nodes, args]) => {
        const files = nodes
          .filter(([, , kind]) => kind < 2)
          .map(([path, text, kind]) =>
            kind ? { path, contents: { source: `data:,${text}` } } : { path, mode: 0o444 },
          );
        const links = nodes
          .filter(([, , kind]) => kind === 2)
          .map(([path, target]) => ({ path, target }));
        const kernelArguments = { shouldExist: args };
        return JSON.stringify({
          ignition: { version: '3.3.0' },
          kernelArguments,
          storage: { files, links },
        });
      });
  };
  const revision = fc
    .tuple(config(['1', '2']), config(['1', '{{.ip}}']))
    .map(([payload, text]) => ({
      payload: Buffer.from(payload),
      templates: [template(text, 'a.ign.tpl')],
      machines: [machine('a')],
    }));
  const property = fc.property(revision, revision, fc.boolean(), (from, next, keepsTemplates) => {
    const to = keepsTemplates ? { ...next, templates: from.templates } : next;
    const [before, after] = [from, to].map(({ payload, templates }) =>
      overlayPayload(payload, { machine: machine('a') }, templates),
    );
    fc.pre(before.payload !== undefined && after.payload !== undefined);
    const whole = diffRevisions(before, after, 'masked');

    const { changes, affected, machineGroups } = diffRevisions(from, to, 'masked');
    const own = machineGroups.flatMap((group) => group.changes);
    const replaced = [...own, ...machineGroups.flatMap((group) => group.overridden)];
    const kept = changes.filter(
      ({ kind, name }) =>
        kind !== 'template' && !replaced.some((one) => one.kind === kind && one.name === name),
    );
    expect(new Set([...kept, ...own])).toEqual(new Set(whole.changes));
    expect(affected).toEqual(whole.differs ? ['a'] : []);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
