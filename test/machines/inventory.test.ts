import { describe, expect, it } from 'vitest';
import { formatFinding } from '../../src/ignition/finding.ts';
import { unknownPools } from '../../src/machines/inventory/inventory.ts';
import { parseInventory } from '../../src/machines/inventory/parse.ts';

const CELLS = [
  ['name', 'pool', 'mac', 'rack', 'note'],
  ['w-1', 'worker', '52:54:00:0a:00:04', '007', '"Zürich; left,\n3.5"" bay"'],
  ['w-2', 'worker', '', '1e3', ''],
];
const saved = (delimiter = ',') => `${CELLS.map((row) => row.join(delimiter)).join('\n')}\n`;
const CLEAN = saved();
const mac = '52:54:00:0a:00:04';
const MACHINES = [
  {
    ...{ name: 'w-1', pool: 'worker', mac },
    variables: { name: 'w-1', pool: 'worker', mac, rack: '007', note: 'Zürich; left,\n3.5" bay' },
  },
  {
    ...{ name: 'w-2', pool: 'worker' },
    variables: { name: 'w-2', pool: 'worker', mac: '', rack: '1e3', note: '' },
  },
];

const parse = (content: string | Buffer, file = 'machines.csv') =>
  parseInventory(file, Buffer.from(content));
const errorsOf = (content: string | Buffer, file?: string) =>
  parse(content, file).findings.map(formatFinding);

describe('a CSV inventory', () => {
  it.each<[string, string | Buffer]>([
    ['with commas', CLEAN],
    ['with semicolons', saved(';')],
    ['with tabs', saved('\t')],
    ['with a space after each comma', saved(', ')],
    ['with a byte order mark', `\ufeff${CLEAN}`],
    ['as UTF-16', Buffer.from(`\ufeff${saved('\t')}`, 'utf16le')],
    ['with CRLF', CLEAN.replaceAll('\n', '\r\n')],
    ['with CR', CLEAN.replaceAll('\n', '\r')],
    ['without a last newline', CLEAN.trimEnd()],
    ['with empty rows', `\n${CLEAN.replace('w-2', ',,,,\n\nw-2')},,,,\n`],
    ['with a title', `"Rack ""7""; as of May";;;\n\n${saved(';')}`],
    ["with Excel's sep line", `sep=;\n${saved(';')}`],
    ['with another case in the header', CLEAN.replace('name,pool,mac', 'Name,POOL, Mac ')],
    ['with a machine commented out', `${CLEAN}#w-3,worker,,,\n`],
    ['with empty columns at the end', CLEAN.replace('note', 'note,,')],
    ['without the empty cells at the end of a row', CLEAN.replace('1e3,', '1e3')],
    ...[
      '52-54-00-0A-00-04',
      '5254.000a.0004',
      '5254000A0004',
      '52:54:0:a:0:4',
      '525400-0a0004',
    ].map((spelling): [string, string] => [
      `with the MAC ${spelling}`,
      CLEAN.replace(mac, spelling),
    ]),
  ])('gives the same machines %s', (_how, content) => {
    const { rows, findings } = parse(content);
    expect(findings).toEqual([]);
    expect(rows.map(({ machine }) => machine)).toEqual(MACHINES);
  });

  it.each([
    ['W-1,worker', 'the name W-1 is already on line 2'],
    ['w-3,worker,5254.000A.0004', `the mac ${mac} is already on line 2`],
    ['w-3,worker,5.254E+11', 'machine w-3: "5.254E+11" is not a MAC'],
    ['w-3,', 'machine w-3 has no pool'],
    [',worker', 'this machine has no name'],
    ['../w,worker', 'the name "../w" may hold only'],
    ['w-3,worker,,1,left,right', 'this row has more cells than the header'],
    ['w-3,worker,,"open\nw-4,worker', 'a quote in this row is not closed'],
  ])('names the line of the row %j', (row, message) => {
    expect(errorsOf(`${CLEAN}${row}\n`.replaceAll('\n', '\r\n'))).toEqual([
      expect.stringContaining(`machines.csv:5: error: ${message}`),
    ]);
  });

  it.each<[string | Buffer, string]>([
    ['', 'no row names the columns "name" and "pool"'],
    ['host,pool\nw-1,worker\n', 'no row names the columns "name" and "pool"'],
    ['name,pool,ip,IP\n', ':1: error: the column "ip" is repeated'],
    [Buffer.from(CLEAN, 'latin1'), 'save it as "CSV UTF-8"'],
  ])('refuses the file %#', (content, message) => {
    expect(errorsOf(content)).toEqual([expect.stringContaining(message)]);
  });

  it('normalizes a UUID, and refuses a repeated one', () => {
    const uuid = '4c4c4544-0042-3510-8052-b4c04f564433';
    const text = `name,pool,uuid\na,p,{${uuid.toUpperCase()}}\nb,p,${uuid.replaceAll('-', '')}\n`;
    expect(errorsOf(text)).toEqual([
      `machines.csv:3: error: the uuid ${uuid} is already on line 2`,
    ]);
  });

  it.each(['0', 'F'])('refuses the UUID of all %s, which many machines report', (digit) => {
    const uuid = 'xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx'.replaceAll('x', digit);
    expect(errorsOf(`name,pool,uuid\na,p,${uuid}\n`)).toEqual([
      expect.stringContaining(`machines.csv:2: error: machine a: "${uuid}" is not a UUID`),
    ]);
  });

  it('names the line of an unknown pool, and suggests a known one', () => {
    expect(unknownPools(parse(CLEAN), ['workers']).map(formatFinding)[1]).toBe(
      'machines.csv:4: error: machine w-2: there is no pool "worker"; did you mean workers?',
    );
  });
});

describe('a YAML inventory', () => {
  it('keeps values as text', () => {
    const text = `- {Name: w-1, pool: worker, mac: ${mac}, rack: 007, note: "Zürich; left,\\n3.5\\" bay"}
- name: w-2
  pool: worker
  mac:
  rack: 1e3
  note: ~
`;
    expect(parse(text, 'machines.yaml').rows.map(({ machine }) => machine)).toEqual(MACHINES);
  });

  it.each([
    ['', 'm.yml: error: the file is empty'],
    ['machines: []', 'm.yml:1: error: the inventory must be a list of maps'],
    ['- name: a\n  pool: p\n  dns: [a, b]', 'm.yml:3: error: "dns" must be text'],
    ['- name: a\n  pool: p\n  Pool: q', 'm.yml:3: error: the key "Pool" is repeated'],
    [
      '- {name: a, pool: p}\n- {name: a, pool: p}',
      'm.yml:2: error: the name a is already on line 1',
    ],
    ['- name: a\n\tpool: p', 'm.yml:2: error: not valid YAML'],
  ])('refuses %j', (text, message) => {
    expect(errorsOf(text, 'm.yml')).toEqual([expect.stringContaining(message)]);
  });
});
