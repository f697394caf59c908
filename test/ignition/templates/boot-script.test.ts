import { expect, it } from 'vitest';
import { formatFinding } from '../../../src/ignition/finding.ts';
import { BootTemplate } from '../../../src/ignition/templates/boot-script.ts';

const fileOf = (text: string, name = 'boot.ipxe.tpl', layer = 0) => ({
  name,
  layer,
  bytes: Buffer.from(text),
});

function fill(text: string, variables: Record<string, string> = {}) {
  const { script, findings = [] } = BootTemplate.among([fileOf(text)])!.fill(variables, 'URL');
  return script ?? findings.map(formatFinding).join('\n');
}

it("fills in values and leaves iPXE's own settings alone, however the file was saved", () => {
  const text = '#!ipxe\nkernel ${base}/k dev={{ .Disk }} url={{.userDataUrl}} n=1{{.n}}\n';
  const row = { disk: '/dev/disk/by-path/pci-0000:00:1f.2', n: '-2#', userdataurl: 'a column' };
  const script = `#!ipxe\nkernel \${base}/k dev=${row.disk} url=URL n=1-2#\n`;
  expect(fill(text, row)).toBe(script);
  expect(fill(`\ufeff${text.replaceAll('\n', '\r\n')}`, row)).toBe(script);
});

it.each([
  ...['a\nshell', 'a\rb', 'a b', 'a\tb', 'a\0b', '${password}', '{x}', 'a$', 'a\\', '"a'],
  ...['||', '&&', ';', '#a', '--replace'],
])('refuses the value %j, which would not stay one word', (value) => {
  expect(fill('#!ipxe\nkernel {{.v}} quiet\n', { v: value })).toMatch(
    /^boot\.ipxe\.tpl:2:8: error: v has .*, which iPXE would not take as one word of text$/,
  );
});

it.each([
  ['kernel k\n', /:1:1: error: the first line must be #!ipxe/],
  ['', /:1:1: error: the first line must be #!ipxe/],
  ['#!ipxe\necho {{.typo}}\n', /:2:6: error: unknown variable typo/],
  ['#!ipxe\necho {{.disk}}\n', /:2:6: error: needs disk, which is empty/],
  ['#!ipxe\n{{if .disk}}\n', /:2:1: error: templates have no logic/],
])('gives the place and cause of the error in %j', (text, message) => {
  expect(fill(text, { disk: '' })).toMatch(message);
});

it("prefers the pool's own template to an included one", () => {
  const files = [
    fileOf('#!ipxe\nown', 'boot.ipxe.tpl', 1),
    fileOf('#!ipxe\n', '../s/boot.ipxe.tpl'),
  ];
  expect(BootTemplate.among(files)?.fill({}, 'URL').script).toBe('#!ipxe\nown');
  expect(BootTemplate.among([fileOf('#!ipxe\n', 'menu.ipxe.tpl')])).toBeUndefined();
});
