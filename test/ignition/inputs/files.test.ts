import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { composePayload } from '../../../src/ignition/compose.ts';
import { formatFinding } from '../../../src/ignition/finding.ts';
import { bytesOf, compose, ignition, machineConfig, withFiles } from '../configs.ts';

const CONFIG = ignition({
  storage: { files: [{ path: '/é', mode: 420, overwrite: true, contents: { source: 'data:,a' } }] },
  systemd: { units: [{ name: 'a.service', contents: '[Unit]\nDescription={{.name}} $HOME\n' }] },
});
const JSON_TEXT = JSON.stringify(CONFIG, null, 2);
const YAML_TEXT = stringify(CONFIG);
const WRAPPED = machineConfig('a', 'worker', { config: CONFIG });
const HEAD = 'ignition: {version: 3.3.0}\n';

const linesOf = (name: string, content: string | Uint8Array) =>
  compose({ [name]: content }).findings.map(formatFinding);

describe('a file as people save it', () => {
  const clean = compose({ 'a.ign': CONFIG });

  it('keeps template text as it is', () => {
    expect(clean.config).toEqual(CONFIG);
  });

  describe.each([
    ['a.IGN', JSON_TEXT],
    ['a.YML', YAML_TEXT],
    ['config', JSON_TEXT],
    ['config', YAML_TEXT],
  ])('%s', (name, text) => {
    it.each([
      ['a byte order mark', `\ufeff${text}`],
      ['CRLF', text.replaceAll('\n', '\r\n')],
      ['CR', text.replaceAll('\n', '\r')],
      ['UTF-16LE', Buffer.from(`\ufeff${text}`, 'utf16le')],
      ['UTF-16BE', Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
      ['UTF-16 without a mark', Buffer.from(text, 'utf16le')],
    ])('gives the same payload with %s', (_, content) => {
      expect(compose({ [name]: content })).toEqual(clean);
    });
  });

  it.each([
    ['empty documents', `---\n# nothing\n---\n${YAML_TEXT}---\n...\n`],
    ['files joined with their byte order marks', `\ufeff${HEAD}---\n\ufeff${YAML_TEXT}`],
    ['JSON documents', `${JSON.stringify(ignition())}\n---\n${JSON_TEXT}`],
    ['a directive', `%YAML 1.1\n---\n${YAML_TEXT}`],
    ['every string in double quotes', stringify(CONFIG, { defaultStringType: 'QUOTE_DOUBLE' })],
    ['null sections', `${YAML_TEXT}passwd:\nkernelArguments: null\n`],
    ['mode: 0644', YAML_TEXT.replace('420', '0644')],
    ['mode: 0o644', YAML_TEXT.replace('420', '0o644')],
    ['yes for true', YAML_TEXT.replace('true', 'yes')],
    ['a MachineConfig', stringify(WRAPPED)],
    ['kind: List', stringify({ kind: 'List', items: [WRAPPED] })],
    [
      'kind: MachineConfigList',
      stringify({ kind: 'MachineConfigList', items: [{ ...WRAPPED, kind: undefined }] }),
    ],
  ])('gives the same payload with %s', (_, text) => {
    expect(compose({ config: text })).toEqual(clean);
  });

  it('resolves anchors, and lets a key beat what << brings', () => {
    const text = `${HEAD}storage:\n  files:\n  - &a {path: /a, mode: 0600}\n  - path: /b\n    <<: [*a, {mode: 0}]\n`;
    expect(compose({ 'a.yaml': text }).config).toEqual(
      withFiles({ path: '/a', mode: 0o600 }, { path: '/b', mode: 0o600 }),
    );
  });

  it('takes unquoted YAML as text where text is wanted', () => {
    const { config } = compose({ 'a.yaml': `${HEAD}passwd: {users: [{name: no, gecos: 007}]}` });
    expect(config.passwd.users).toEqual([{ name: 'no', gecos: '007' }]);
  });

  it.each([644, 755, 600, 400, 444, 777, 1777])('warns of the bare mode %d', (mode) => {
    expect(compose({ a: withFiles({ path: '/a', mode }) }).warnings).toContain(
      'mode-not-octal storage.files[0].mode',
    );
  });

  it.each([0o644, 0o755, 0o600, 0o400, 0o640, 0o664, 0o777, 0o555])(
    'trusts the mode %d',
    (mode) => {
      expect(compose({ a: withFiles({ path: '/a', mode }) }).warnings).toEqual([]);
    },
  );
});

describe('a file that cannot be used', () => {
  const bomb = Array.from(
    { length: 12 },
    (_, n) => `k${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`,
  );

  it.each(
    [
      ['a.yaml', `${HEAD}storage:\n\tfiles: []`, /^a\.yaml:3:1: .*not tabs/],
      ['a.yaml', `${HEAD}storage: {}\nstorage: {}`, /^a\.yaml:3:1: .*key is repeated/],
      ['a.yaml', `${HEAD}storage: {{ .Values.storage }}`, /^a\.yaml:2:.*\{\{ needs quotes/],
      ['a.yaml', `${HEAD}passwd: !vault a`, /tag is not supported/],
      ['a.yaml', '!!omap\n- a: b', /neither an Ignition config/],
      ['a.yaml', `${HEAD}a: &a [*a]`, /alias has no anchor/],
      ['a.yaml', `k: &a0 a\n${bomb.join('\n')}`, /aliases expand to over 100000 values/],
      ['a.yaml', `a: &a ${'a'.repeat(2 ** 20)}\nb: [${'*a,'.repeat(200)}]`, /aliases expand/],
      ['a.yaml', `a: ${'['.repeat(100_000)}`, /more than 64 levels/],
      ['a.yaml', '- '.repeat(100_000), /more than 64 levels/],
      ['a.yaml', 'name: something else', /neither an Ignition config/],
      ['a.yaml', `${HEAD}storage: {files: [{path: /a, mode: "0644"}]}`, /without quotes/],
      ['a.yaml', Buffer.from(`${HEAD}# café`, 'latin1'), /^a\.yaml:2:6: .*save the file as UTF-8/],
      ['a.ign', YAML_TEXT, /name the file \.yaml/],
      ['a.yaml', `\`\`\`yaml\n${HEAD}\`\`\``, /remove the ``` lines/],
      ['a.yaml', `kind:\u00a0MachineConfig\n${HEAD}`, /^a\.yaml:1:6: .*no-break space/],
      ['a.yaml', `${HEAD}storage:\n\u00a0\u00a0files: []`, /^a\.yaml:3:1: .*no-break space/],
      ['a.yaml', 'kind: Machine/Config/v1', /kind: is not the name of a kind/],
      ['a.ign', '', /is empty/],
      ['config', JSON_TEXT.slice(0, -3), /not valid JSON: it ends early/],
    ].map(([name, content, cause]) => ({ name, content, cause })),
  )('is refused with $cause', ({ name, content, cause }) => {
    expect(linesOf(name as string, content as string)).toEqual([
      expect.stringMatching(cause as RegExp),
    ]);
  });

  it('fails a pool with nothing to serve', () => {
    expect(compose({}).errors).toEqual(['no-config']);
    expect(compose({ 'a.yaml': '# later\n' }).errors).toEqual(['no-config']);
  });
});

describe('Butane', () => {
  const BUTANE = 'variant: fcos\nversion: 1.5.0\n';

  it.each(['a.bu', 'a.yaml', 'config'])('is translated in %s', (name) => {
    expect(compose({ [name]: BUTANE }).config).toEqual({ ignition: { version: '3.4.0' } });
  });

  it('is recognised in a file that must hold JSON', () => {
    expect(linesOf('a.ign', BUTANE)).toEqual([expect.stringContaining('this is Butane')]);
  });

  it('is not what a stray variant key makes of an Ignition config', () => {
    const { errors, warnings } = compose({ 'a.yaml': 'variant: fcos\nignition: {version: 3.0.0}' });
    expect([errors, warnings]).toEqual([[], ['unknown-key variant']]);
  });

  it('is not taken for converted beside more Butane of the same name', () => {
    const withUser = (name: string) => `${BUTANE}passwd: {users: [{name: ${name}}]}`;
    const { config } = compose({ 'a.bu': withUser('one'), 'a.yaml': withUser('two') });
    expect(config.passwd.users).toEqual([{ name: 'one' }, { name: 'two' }]);
  });

  it.each([
    [1000, []],
    [2000, []],
    [9000, ['butane-newer']],
  ])('from time %d beside a config from time 2000 draws %j', (modifiedAtMs, codes) => {
    const { payload, findings } = composePayload([
      { name: 'a.bu', bytes: bytesOf(BUTANE), modifiedAtMs },
      { name: 'a.ign', bytes: bytesOf(CONFIG), modifiedAtMs: 2000 },
    ]);
    expect(payload).toBeDefined();
    expect(findings.map(({ code }) => code)).toEqual(codes);
  });
});

it('does not show contents that a missing quote has turned into a key', () => {
  const entry = '{path: /a, contents: {source: data:text/plain,hunter2}}';
  const lines = linesOf('a.yaml', `ignition: {version: 3.3.0}\nstorage: {files: [${entry}]}`);
  expect(lines).toContain(
    'a.yaml:2:65: warning: storage.files[0].contents.?: unknown key, ignored',
  );
  expect(lines.join()).not.toContain('hunter2');
});

it('searches the keys beside a list once, not once for each item', () => {
  const many = Array.from({ length: 30_000 }, (_, n) => n);
  const others = Object.fromEntries(many.map((n) => [`key${n}`, n]));
  const list = { kind: 'List', items: many.map(() => ignition()), ...others };
  expect(compose({ 'a.json': list }).config).toEqual(ignition());
});
