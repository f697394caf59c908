import { describe, expect, it } from 'vitest';
import { translateButane } from '../../../src/ignition/butane/translate.ts';
import { Diagnostics } from '../../../src/ignition/diagnostics.ts';
import { formatFinding } from '../../../src/ignition/finding.ts';
import { readDocuments } from '../../../src/ignition/inputs/files.ts';
import { overlayPayload } from '../../../src/ignition/overlay/merge.ts';
import { bytesOf, compose, ignition, machineConfig, parse, withFiles } from '../configs.ts';
import { butane, embedded, LOCAL, ROLE, translate } from './configs.ts';

const MOTD = `storage:
  files:
    - path: /etc/motd
      mode: 0644
      contents:
        inline: |
          héllo
          100%
`;
const MOTD_FILE = { path: '/etc/motd', mode: 420, contents: embedded('héllo\n100%\n') };

describe('specs', () => {
  it.each([
    ['3.0.0', ['fcos 1.0']],
    ['3.1.0', ['fcos 1.1']],
    ['3.2.0', ['fcos 1.2', 'fcos 1.3', 'openshift 4.8', 'openshift 4.13']],
    ['3.3.0', ['fcos 1.4', 'flatcar 1.0', 'r4e 1.0']],
    [
      '3.4.0',
      ['fcos 1.5', 'flatcar 1.1', 'r4e 1.1', 'fiot 1.0', 'openshift 4.14', 'openshift 4.18'],
    ],
    ['3.5.0', ['fcos 1.6', 'openshift 4.19', 'openshift 4.22']],
    ['3.6.0', ['fcos 1.7']],
  ])('gives Ignition %s for %j', (version, specs) => {
    for (const spec of specs) {
      const { config, findings } = translate(butane(spec, MOTD));
      expect(findings).toEqual([]);
      expect(config).toMatchObject({ ignition: { version }, storage: { files: [MOTD_FILE] } });
    }
  });

  it.each([
    ['version: 1.5.0', 'unknown-variant variant'],
    ['variant: rhcos\nversion: 0.1.0', 'unknown-variant variant'],
    ['variant: constructor\nversion: 1.0.0', 'unknown-variant variant'],
    ['- variant: fcos', 'unknown-variant variant'],
    ['Variant: fcos\nversion: 1.5.0', 'unknown-variant variant'],
    ['variant: fcos', 'unknown-version version'],
    ['variant: fcos\nversion: 1.5', 'unknown-version version'],
    ['variant: fcos\nversion: 1.8.0-experimental', 'unknown-version version'],
    ['variant: openshift\nversion: 4.7.0', 'unknown-version version'],
  ])('refuses %j', (text, error) => {
    expect(translate(text).errors).toEqual([error]);
  });
});

describe('keys', () => {
  it('renames them, and leaves out the empty items of a list', () => {
    const body = `
kernel_arguments: {should_not_exist: [quiet, ~]}
storage: {disks: [~, {device: /dev/vdb, wipe_table: yes, partitions: [{number: 1, size_mib: 9}]}]}`;
    expect(translate(butane('fcos 1.4', body)).config).toEqual({
      ignition: { version: '3.3.0' },
      kernelArguments: { shouldNotExist: ['quiet'] },
      storage: {
        disks: [{ device: '/dev/vdb', wipeTable: true, partitions: [{ number: 1, sizeMiB: 9 }] }],
      },
    });
  });

  it.each([
    ['fcos 1.6', 'kernelArguments: {}', 'unknown key, ignored; did you mean kernel_arguments?'],
    ['fcos 1.6', 'Storage: {files: [{path: /a}]}', 'unknown key, ignored; did you mean storage?'],
    ['fcos 1.6', 'ignition: {version: 3.0.0}', 'unknown key, ignored'],
    ['flatcar 1.1', 'boot_device: {luks: {tpm2: true}}', 'unknown key, ignored'],
    ['fcos 1.2', 'boot_device: {luks: {tpm2: true}}', 'ignored: it needs version 1.3.0 or later'],
    ['fcos 1.0', 'storage: {trees: [{local: root}]}', 'ignored: it needs version 1.1.0 or later'],
    ['openshift 4.13', 'grub: {users: [{name: a}]}', 'ignored: it needs version 4.14.0 or later'],
    ['r4e 1.1', 'storage: {trees: [{local: none, dir_mode: 0}]}', 'ignored: this variant lacks it'],
  ])('in %s, ignores %j with a warning', (spec, body, message) => {
    const trees = new Map([['none', { kind: 'tree', entries: new Map() } as const]]);
    const { config, findings } = translate(butane(spec, body), { local: { ...LOCAL, trees } });
    expect(Object.keys(config)).toEqual(['ignition']);
    expect(findings).toMatchObject([{ severity: 'warning', line: 3, message }]);
  });
});

describe('findings', () => {
  const linesOf = (files: Record<string, string | object>) =>
    compose(files).findings.map((finding) => formatFinding(finding));

  it.each([
    [
      'storage:\n  disks:\n    - wipe_table: 1',
      '5:19: error: storage.disks[0].wipe_table: must be',
    ],
    ['storage:\n  links:\n    - path: /a', '5:7: error: storage.links[0].target: is required'],
    [
      'passwd:\n  users:\n    - name: a\n      ssh_authorized_keys: [k, k]',
      '6:32: error: passwd.users[0].ssh_authorized_keys[1]: is a duplicate of ssh_authorized_keys[0]',
    ],
    [
      'boot_device:\n  layout: x86_64\n  mirror:\n    devices: [/dev/a, b]',
      '6:23: error: boot_device.mirror.devices[1]: must start with /',
    ],
    [
      'boot_device:\n  luks:\n    tang:\n      - {url: tang, thumbprint: a}',
      '6:15: error: boot_device.luks.tang[0].url: must be a valid',
    ],
    [
      'grub: {users: [{name: a, password_hash: b}]}\nstorage:\n  files: [{path: /a}, {path: /a}]',
      '5:23: error: storage.files[1]: is a duplicate of files[0]',
    ],
    [
      'ignition:\n  config:\n    merge:\n      - inline: \'{"ignition":{}}\'',
      '6:17: error: ignition.config.merge[0].inline > ignition.version: is missing',
    ],
  ])('locates the fault of %j in the Butane source', (body, start) => {
    expect(linesOf({ 'a.bu': butane('fcos 1.6', body) })).toEqual([
      expect.stringContaining(`a.bu:${start}`),
    ]);
  });

  it('locates a fault that only the merge brings about', () => {
    const links = [{ path: '/etc', target: '/var/etc' }];
    const files = { 'a.ign': ignition({ storage: { links } }), 'b.bu': butane('fcos 1.6', MOTD) };
    expect(linesOf(files)).toEqual([
      expect.stringMatching(
        /^b.bu:5:13: error: storage.files\[0\].path: lies under a link.*merged/,
      ),
    ]);
  });
});

describe('where Butane works', () => {
  const text = butane('fcos 1.6', MOTD);

  it.each([
    ['a byte order mark', 'a.bu', `\ufeff${text}`],
    ['CRLF', 'a.bu', text.replaceAll('\n', '\r\n')],
    ['no final newline', 'a.bu', text.trimEnd()],
    ['UTF-16', 'a.bu', Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['an upper-case extension', 'A.BU', text],
    ['the extension of YAML', 'a.yml', `---\n${text}`],
    ["the name of a Secret's key", 'config', text],
  ])('gives the same payload with %s', (_, name, content) => {
    expect(translate(content, { name }).payload).toEqual(payloadOf(text));
  });

  function payloadOf(source: string) {
    const { payload, config } = translate(source);
    expect(config.storage.files).toEqual([MOTD_FILE]);
    return payload;
  }

  it('reads flow style and JSON', () => {
    for (const source of [
      '{variant: fiot, version: 1.0.0}',
      '{"variant":"fiot","version":"1.0.0"}',
    ]) {
      expect(translate(source).config).toEqual({ ignition: { version: '3.4.0' } });
    }
  });

  it("does not inherit an earlier config's compression", () => {
    const contents = { source: 'https://example.com/motd', compression: 'gzip' };
    const { config } = compose({
      'a.ign': withFiles({ path: '/etc/motd', contents }),
      'b.bu': text,
    });
    expect(config.storage.files).toEqual([MOTD_FILE]);
  });

  it("merges a node token's config over a payload", () => {
    const { payload } = overlayPayload(bytesOf(withFiles({ path: '/a' })), { config: text });
    expect(parse(payload).storage.files).toEqual([{ path: '/a' }, MOTD_FILE]);
  });

  it('translates one parsed document again and again', () => {
    const source = butane('fcos 1.6', 'storage: {trees: [{local: root}]}\ngrub: {users: []}');
    const diagnostics = new Diagnostics();
    const [document] = readDocuments({ name: 'a.bu', bytes: bytesOf(source) }, diagnostics);
    const once = () => JSON.stringify(translateButane(document!, LOCAL, diagnostics)?.tree);
    const first = once();
    expect(first).toContain('/etc/run');
    expect(once()).toBe(first);
  });
});

describe('the openshift variant', () => {
  it('is ordered, selected and overwritten as a MachineConfig is', () => {
    const forRole = (name: string, role: string, body: string) =>
      butane('openshift 4.18', `metadata: {name: ${name}, labels: {${ROLE}: ${role}}}\n${body}`);
    const files = {
      'a.bu': forRole('99-last', 'worker', `${MOTD}openshift: {kernel_arguments: [last]}`),
      'b.yaml': machineConfig('50-first', 'worker', { kernelArguments: ['first'] }),
      'c.bu': forRole('10-other', 'master', 'openshift: {kernel_arguments: [other]}'),
    };
    const { config, warnings } = compose(files, { roles: ['worker'] });
    expect(config.kernelArguments).toEqual({ shouldExist: ['first', 'last'] });
    expect(config.storage.files).toEqual([{ ...MOTD_FILE, overwrite: true }]);
    expect(warnings).toEqual(['role-skipped']);
  });
});
