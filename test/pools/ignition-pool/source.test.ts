import { describe, expect, it } from 'vitest';
import { composePayload } from '../../../src/ignition/compose.ts';
import { formatFinding } from '../../../src/ignition/finding.ts';
import { inspectFile } from '../../../src/ignition/inspect.ts';
import { checkNodes } from '../../../src/ignition/overlay/check-nodes.ts';
import { filesOfObject, sourceOfSpec } from '../../../src/pools/ignition-pool/source.ts';

const HEADER = 'variant: fcos\nversion: 1.5.0\n';
const butane = (path, contents) =>
  `${HEADER}storage:\n  files:\n    - path: ${path}\n      contents: { ${contents} }\n`;
const machineConfig = (name, role) =>
  `kind: MachineConfig\nmetadata:\n  name: ${name}\n  labels:\n` +
  `    machineconfiguration.openshift.io/role: ${role}\nspec:\n  kernelArguments: [${name}]\n`;

const object = (kind) => (name, keys) => ({
  kind,
  name,
  files: new Map(Object.entries(keys).map(([key, text]) => [key, Buffer.from(text)])),
});
const configMap = object('ConfigMap');
const secret = object('Secret');

const read = (objects, spec = {}, name = 'web') =>
  sourceOfSpec(name, { include: objects, ...spec }, objects, async (file) => inspectFile(file));

/** Gives the payload, the text of each file on the node, and the findings. */
async function render(objects, spec = {}, name = 'web') {
  const source = await read(objects, spec, name);
  if (source.kind !== 'merge') return { findings: [source.message] };
  const { payload, findings } = composePayload(source.files, source);
  const config = payload && JSON.parse(Buffer.from(payload).toString());
  const files = config?.storage?.files.map(({ path, contents }) => [
    path,
    Buffer.from(contents.source.split(',')[1], 'base64').toString(),
  ]);
  return { config, files: Object.fromEntries(files ?? []), findings: findings.map(formatFinding) };
}

describe('the source of an IgnitionPool', () => {
  it('merges the objects in the order of include, and spec.config last', async () => {
    const objects = [
      configMap('z', { '9.bu': butane('/a', 'inline: z'), '8.bu': butane('/b', 'inline: z') }),
      secret('a', { '1.bu': butane('/a', 'inline: a'), '2.bu': butane('/b', 'inline: a') }),
    ];
    const { files, findings } = await render(objects, { config: butane('/b', 'inline: own') });
    expect({ files, findings }).toEqual({ files: { '/a': 'a', '/b': 'own' }, findings: [] });
  });

  it("embeds a key of the config's own object, or else of the last object that has it", async () => {
    const objects = [
      configMap('base', { 'a.bu': butane('/own', 'local: motd'), motd: 'own' }),
      configMap('more', { 'b.bu': butane('/other', 'local: daemon.json') }),
      secret('join', { 'daemon.json': '{"a":1}', motd: 'last' }),
    ];
    const { files, findings } = await render(objects, { config: butane('/spec', 'local: motd') });
    expect(files).toEqual({ '/own': 'own', '/other': '{"a":1}', '/spec': 'last' });
    expect(findings).toEqual([]);
  });

  it.each([
    ['absent', 'is not a key of any object that the pool includes'],
    ['files/token', 'is in a subfolder'],
    ['secret/join/token', 'is in a subfolder'],
    ['../../secret/join/token', 'leads out of the files directory'],
    ['spec.config', 'is not a key of any object'],
  ])('embeds nothing for the path %s', async (path, cause) => {
    const config = butane('/a', `local: ${path}`);
    const objects = [configMap('base', { 'a.bu': config }), secret('join', { token: 't' })];
    const { findings } = await render(objects, { config });
    const error = `6:26: error: storage.files[0].contents.local: ${cause}`;
    expect(findings[0]).toContain(`configmap/base/a.bu:${error}`);
    expect(findings[1]).toContain(`spec.config:${error}`);
  });

  it('refuses trees', async () => {
    const { findings } = await render([], { config: `${HEADER}storage: {trees: [{local: .}]}` });
    expect(findings).toEqual([expect.stringMatching(/^spec.config:3:.* error: .*no folders/)]);
  });

  it('warns of each key that it leaves out', async () => {
    const keys = {
      'a.bu': HEADER,
      'a.ign': '{"ignition":{"version":"3.4.0"}}',
      'pool.yaml': 'publish: manual',
      userdata: HEADER,
    };
    const { findings } = await render([configMap('base', keys), secret('empty', {})]);
    expect(findings).toEqual([
      expect.stringMatching(/^configmap\/base\/a.bu: warning: is left out, as .*a.ign/),
      expect.stringMatching(/^configmap\/base\/pool.yaml: warning: is ignored/),
      expect.stringMatching(/^configmap\/base\/userdata: warning: is left out/),
      'secret/empty: warning: has no keys',
    ]);
  });

  it('is invalid without a config, and says why a key is none', async () => {
    expect(await read([], { config: '\n' })).toMatchObject({ kind: 'invalid' });
    const checkIn = { withinMs: 1 };
    expect(await read([configMap('base', { config: HEADER })], { checkIn })).toMatchObject({
      kind: 'invalid',
      message: expect.stringMatching(/^the pool has no config.*configmap\/base\/config: warning/),
      checkIn,
    });
  });

  it('follows a kustomization among the keys', async () => {
    const keys = { 'a.yaml': machineConfig('a', 'worker'), 'b.yaml': machineConfig('b', 'worker') };
    const listing = (path) => [
      configMap('base', { ...keys, 'kustomization.yaml': `resources: [${path}]` }),
    ];
    const { config, findings } = await render(listing('b.yaml'));
    expect(config.kernelArguments.shouldExist).toEqual(['b']);
    expect(findings).toEqual([expect.stringContaining('base/a.yaml: warning: is left out')]);
    expect((await render(listing('sub/b.yaml'))).findings).toEqual([
      expect.stringMatching(/^configmap\/base\/kustomization.yaml:1:13: resources: is not a key/),
    ]);
  });

  it("chooses roles by the spec, or else by the pool's name, for templates too", async () => {
    const keys = { 'm.yaml': machineConfig('m', 'master'), 'w.yaml': machineConfig('w', 'worker') };
    const objects = [configMap('base', { ...keys, 'n.bu.tpl': HEADER })];
    for (const [spec, role] of [
      [{}, 'master'],
      [{ roles: ['worker'], publish: 'manual' }, 'worker'],
    ]) {
      const { config } = await render(objects, spec, 'master');
      expect(config.kernelArguments.shouldExist).toEqual([role[0]]);
      const templates = [{ name: 'configmap/base/n.bu.tpl', roles: [role] }];
      expect(await read(objects, spec, 'master')).toMatchObject({ ...spec, templates });
    }
  });

  it.each([
    ['the wrong role', { 'a.yaml': machineConfig('a', 'master') }],
    ['several roles', { 'a.yaml': machineConfig('a', 'x'), 'b.yaml': machineConfig('b', 'y') }],
    [
      'merged Butane',
      { 'a.bu': `${HEADER}ignition: {config: {merge: [{local: b.bu}]}}`, 'b.bu': HEADER },
    ],
  ])('names the spec in its advice on %s', async (_, keys) => {
    const { findings } = await render([configMap('base', keys)], {}, 'worker');
    expect(findings.join()).toContain("the IgnitionPool's spec");
  });

  const WORD = 'hunter';
  const mc = (name, role, args = 'a') =>
    machineConfig(name, role).replace(/\[.*\]/, `[${args}]`) + '---\n';
  const rendered = (digit) => mc(`rendered-${WORD}-${digit.repeat(32)}`, '');
  const hugePages = (size) => `hugepagesz=${size}, hugepages=4`;
  it.each([
    ['an unknown key', { 'a.bu': `${HEADER}${WORD}: 1` }],
    ['an unknown key of Ignition', { 'a.yaml': `ignition: {version: 3.4.0}\n${WORD}: 1` }],
    ['a kind', { 'a.yaml': `kind: ${WORD}` }],
    ['a role that is skipped', { 'a.yaml': mc('a', WORD) + mc('b', 'master') }],
    ['the only role', { 'a.yaml': mc('a', WORD) }],
    ['several roles', { 'a.yaml': mc('a', WORD) + mc('b', 'worker') }],
    ['rendered configs', { 'a.yaml': rendered('a') + rendered('b') }],
    ['an owner', { 'a.yaml': mc(WORD, '', hugePages('1G')) + mc('z', '', hugePages('2M')) }],
    [
      'a label',
      { 'a.bu': `variant: openshift\nversion: 4.14.0\nmetadata: {labels: {${WORD}: []}}` },
    ],
    ['a key of a kustomization', { 'kustomization.yaml': `${WORD}: 1` }],
    ['a variable', { 'a.bu': HEADER, 'b.bu.tpl': butane('/a', `inline: "{{.${WORD}}}"`) }],
    ['a variable of iPXE', { 'a.bu': HEADER, 'boot.ipxe.tpl': `#!ipxe\n{{.${WORD}}}` }],
    ['the role of a template', { 'a.bu': HEADER, 'b.yaml.tpl': mc('a', WORD) }],
    ['a config that is embedded', { extra: `{"ignition":{"version":"3.4.0"},"${WORD}":1}` }],
  ])('repeats %s from a ConfigMap, but not from a Secret', async (_, keys) => {
    const config = keys.extra && `${HEADER}ignition: {config: {merge: [{local: extra}]}}`;
    const findingsOf = async (included) => {
      const { findings } = await render([included], { config }, 'master');
      const { templates = [] } = await read([included], { config }, 'master');
      const machine = { name: 'a', variables: {} };
      const payload = Buffer.from('{"ignition":{"version":"3.4.0"}}');
      return [...findings, ...checkNodes(payload, templates, [{ machine }])[0].map(formatFinding)];
    };
    const open = await findingsOf(configMap('a', keys));
    const concealed = await findingsOf(secret('a', keys));
    expect(open.join()).toContain(WORD);
    expect(concealed.join()).not.toContain(WORD);
    expect(concealed).toHaveLength(open.length);
  });

  it('has the size limits of a folder', async () => {
    const withSizes = (...mebibytes) => {
      const files = mebibytes.map((size, at) => [`${at}.ign`, new Uint8Array(size * 2 ** 20)]);
      return read([{ kind: 'ConfigMap', name: 'big', files: new Map(files) }]);
    };
    expect((await withSizes(33)).message).toBe(
      'configmap/big/0.ign: 33.0 MiB, over the limit of 32 MiB',
    );
    expect((await withSizes(32, 32, 1)).message).toMatch(/2.ign: takes the pool's files to 65/);
  });
});

it('decodes the keys of a ConfigMap and a Secret', () => {
  const fields = { data: { a: 'YQ==' }, binaryData: { b: '/wA=' } };
  expect(Object.fromEntries(filesOfObject('ConfigMap', fields))).toEqual({
    a: Buffer.from('YQ=='),
    b: Buffer.from([255, 0]),
  });
  expect(Object.fromEntries(filesOfObject('Secret', fields))).toEqual({ a: Buffer.from('a') });
});
