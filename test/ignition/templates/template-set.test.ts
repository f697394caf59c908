import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { formatFinding } from '../../../src/ignition/finding.ts';
import { inspectFile } from '../../../src/ignition/inspect.ts';
import { checkNodes } from '../../../src/ignition/overlay/check-nodes.ts';
import { overlayPayload } from '../../../src/ignition/overlay/merge.ts';
import { decodeDataUrl } from '../../../src/ignition/syntax/data-url.ts';
import { runs } from '../arbitraries.ts';
import { bytesOf, parse, withFiles } from '../configs.ts';

const BUTANE = 'variant: fcos\nversion: 1.4.0\n';
const PAYLOAD = bytesOf(withFiles({ path: '/etc/hostname', contents: { source: 'data:,pool' } }));

const filesOf = (templates: Record<string, string | Buffer>, rest = {}) =>
  Object.entries(templates).map(([name, text]) => ({ name, bytes: bytesOf(text), ...rest }));

function render(templates: Record<string, string | Buffer>, values = {}, rest = {}) {
  const variables = { name: 'w-1', pool: 'web', ...values };
  const machine = { name: variables.name, variables };
  const { payload, findings } = overlayPayload(PAYLOAD, { machine }, filesOf(templates, rest));
  const config = parse(payload);
  const read = (path: string) =>
    `${decodeDataUrl(config.storage.files.find((file) => file.path === path).contents.source)}`;
  return { config, read, findings: findings.map(formatFinding) };
}

const butaneUser = (fields: string) =>
  `${BUTANE}passwd:\n  users:\n    - name: a\n      ${fields}\n`;
const butaneFile = (path: string, contents: string) =>
  `${BUTANE}storage:\n  files:\n    - path: ${path}\n      contents:\n        ${contents}\n`;
const jsonUser = (fields: string) =>
  `{"ignition":{"version":"3.2.0"},"passwd":{"users":[{"name":"a",${fields}}]}}`;
const machineConfig = (role: string, argument: string) => `kind: MachineConfig
metadata: {name: 50-${role}, labels: {machineconfiguration.openshift.io/role: ${role}}}
spec:
  kernelArguments: [${argument}]
`;

describe('a value stays one value', () => {
  const tricky = [
    'null',
    '~',
    '007',
    'a: b',
    '"',
    "'",
    '\\',
    '\n- x',
    '#',
    '{{.name}}',
    '$&',
    '%',
    ']}',
    'é😀',
    '\ufdd00\ufdd1',
  ];
  const piece = fc.oneof(fc.constantFrom(...tricky), fc.string({ minLength: 1 }));
  const values = fc.array(piece, { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join(''));
  const holds = (check: (x: string) => void) =>
    fc.assert(
      fc.property(values, (x) => void check(x)),
      { ...runs(40), examples: tricky.map((x) => [x]) },
    );

  it.each([
    ['a.bu.tpl', butaneUser('gecos: {{.x}}'), '', ''],
    ['a.bu.tpl', butaneUser('gecos: {{ .X }} b # {{.unused}}'), '', ' b'],
    ['a.bu.tpl', butaneUser('gecos: "a\\t{{.x}}"'), 'a\t', ''],
    ['a.bu.tpl', butaneUser("gecos: '${{{.x}}}'"), '${', '}'],
    ['a.bu.tpl', butaneUser('gecos: |\n        {{.x}}\n        b'), '', '\nb\n'],
    ['a.bu.tpl', butaneUser('gecos: data:,{{.x}}'), 'data:,', ''],
    ['a.yaml.tpl', `${BUTANE}passwd: {users: [{name: a, gecos: {{.x}}}]}`, '', ''],
    ['a.ign.tpl', jsonUser('"gecos":"\\"{{.x}}"'), '"', ''],
    ['A.JSON.TPL', jsonUser('"gecos":{{.x}}'), '', ''],
    ['a.ign.tpl', jsonUser('"gecos":"{{"{{"}}.Id}} {{.x}}"'), '{{.Id}} ', ''],
  ])('in %s: %s', (name, text, before, after) => {
    holds((x) => {
      const { config } = render({ [name]: text }, { x });
      expect(config.passwd.users).toEqual([{ name: 'a', gecos: before + x + after }]);
    });
  });

  it.each(['inline: a={{.x}}', 'source: data:,a%3D{{.x}}', 'source: "data:text/plain,a={{.x}}"'])(
    'in a file with %s',
    (contents) => {
      holds((x) =>
        expect(render({ 'a.bu.tpl': butaneFile('/a', contents) }, { x }).read('/a')).toBe(`a=${x}`),
      );
    },
  );

  it('in base64 data, where it must be base64', () => {
    const templates = { 'a.bu.tpl': butaneFile('/a', 'source: data:;base64,{{.x}}') };
    expect(render(templates, { x: 'Pj4+YQ==' }).read('/a')).toBe('>>>a');
    expect(render(templates, { x: 'a b' }).findings).toEqual([
      expect.stringMatching(/^a.bu.tpl:7:17: .*base64/),
    ]);
  });
});

it.each([
  ['a.bu.tpl', butaneUser('uid: {{.uid}}\n      system: "{{.system}}"')],
  ['a.ign.tpl', jsonUser('"uid":{{.uid}},"system":"{{.system}}"')],
])('gives a number or a boolean where %s wants one', (name, text) => {
  const { config } = render({ [name]: text }, { uid: '1200', system: 'TRUE' });
  expect(config.passwd.users).toEqual([{ name: 'a', uid: 1200, system: true }]);
  const { findings } = render({ [name]: text }, { uid: '1, "shell": "x"', system: 'no' });
  expect(findings).toEqual([
    expect.stringContaining('passwd.users[0].uid: must be a whole number'),
  ]);
});

it.each([
  [
    butaneUser('gecos: a {{.nope}}'),
    '6:16: error: unknown variable nope; this machine has name, pool, empty',
  ],
  [butaneUser('gecos: {{.constructor}}'), '6:14: error: unknown variable constructor'],
  [
    butaneUser('gecos: |\n        a\n        {{.Empty}}'),
    '8:9: error: needs empty, which is empty',
  ],
  [butaneUser('uid: {{.empty}}'), '6:12: error: needs empty'],
  [`${BUTANE}{{ if .name }}\n`, '3:1: error: templates have no logic'],
  [butaneUser('gecos: {{name}}'), '6:14: error: this is not a variable'],
  [butaneUser('gecos: {{.name | upper}}'), '6:14: error: this is not a variable'],
  [butaneUser('gecos: {{.name'), '6:14: error: this is not a variable'],
  [butaneUser('{{.name}}: a'), '6:7: error: a variable can be in a value, but not in a key'],
  [butaneFile('/a', 'local: {{.name}}.pem'), '7:16: error: the path of a local file'],
  [butaneFile('{{.name}}', 'inline: a'), '5:13: error: storage.files[0].path: must start with /'],
  [`${BUTANE}ignition: {config: {merge: [{inline: '{{.name}}'}]}}`, '3:38: error: a config within'],
])('names the place of a mistake: %s', (text, expected) => {
  const { config, findings } = render({ 'a.bu.tpl': text }, { empty: '' });
  expect(config).toBeUndefined();
  expect(findings).toEqual([expect.stringContaining(`a.bu.tpl:${expected}`)]);
});

it('refuses a value that is repeated past the size limit', () => {
  const templates = { 'a.bu.tpl': butaneUser(`gecos: ${'{{.x}}'.repeat(2000)}`) };
  const { findings } = render(templates, { x: 'x'.repeat(1_000_000) });
  expect(findings).toEqual([expect.stringContaining('over the size limits')]);
});

it('reads a template as an editor on Windows saves it', () => {
  const text = butaneFile('/a', 'inline: |\n          {{.name}}');
  const saved = Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le');
  expect(render({ 'a.bu.tpl': saved }).read('/a')).toBe('w-1\n');
});

it('sets the host name to the name, unless a template sets one', () => {
  expect(render({}).read('/etc/hostname')).toBe('w-1\n');
  expect(render({}, { name: 'rack 1' }).findings).toEqual([
    expect.stringMatching(/^name: error: must be a host name/),
  ]);
  const templates = { 'a.bu.tpl': butaneFile('/etc/hostname', 'inline: {{.host}}.test') };
  expect(render(templates, { name: 'rack 1', host: 'a' }).read('/etc/hostname')).toBe('a.test');
});

it('merges in the order of the names, and skips what is no config', () => {
  const { read, findings } = render({
    '20.bu.tpl': butaneFile('/a', 'inline: later'),
    '10.bu.tpl': butaneFile('/a', 'inline: earlier'),
    'boot.ipxe.tpl': '#!ipxe\n{{.userDataUrl}}',
    'motd.tpl': '{{.name}}',
  });
  expect(read('/a')).toBe('later');
  expect(findings).toEqual([expect.stringMatching(/^motd.tpl: warning: is ignored/)]);
});

it("gives a machine only the MachineConfigs of its pool's roles", () => {
  const worker = { 'w.yaml.tpl': machineConfig('worker', 'w={{.name}}') };
  const both = { ...worker, 'm.yaml.tpl': machineConfig('master', 'm={{.name}}') };
  const argumentsOf = (...args: Parameters<typeof render>) =>
    render(...args).config.kernelArguments?.shouldExist;
  expect(argumentsOf(both)).toEqual(['w=w-1']);
  expect(argumentsOf(both, { pool: 'master' })).toEqual(['m=w-1']);
  expect(argumentsOf(both, {}, { roles: ['master'] })).toEqual(['m=w-1']);
  expect(argumentsOf(worker, { pool: 'master' })).toBeUndefined();
  expect(render(worker, { pool: 'master' }).findings).toEqual([expect.stringContaining('skipped')]);
});

it('finds the files that a template embeds, and leaves their text as it is', () => {
  const templates = { 'a.bu.tpl': butaneFile('{{.path}}', 'local: motd') };
  expect(inspectFile(filesOf(templates)[0]).embeds).toEqual({ files: ['motd'], trees: [] });
  const local = { files: new Map([['motd', { kind: 'file', bytes: bytesOf('{{.name}}') }]]) };
  expect(render(templates, { path: '/a' }, { local }).read('/a')).toBe('{{.name}}');
});

it('checks each machine by its own values, and gives a node token no template', () => {
  const files = filesOf({ 'a.bu.tpl': butaneFile('{{.path}}', 'inline: a') });
  const machines = ['/a', '', '/etc', '/b'].map((path) => ({
    machine: { name: 'm', variables: { path } },
  }));
  const findings = checkNodes(PAYLOAD, files, [...machines, { hostname: 'n' }]);
  const codes = findings.map((list) => list.map(({ code }) => code));
  expect(codes).toEqual([[], ['empty-variable'], ['path-under-file'], [], []]);
});
