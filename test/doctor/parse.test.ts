import { expect, test } from 'vitest';
import { asKernelArgument } from '../../src/ignition/user-data.ts';
import { saying } from '../support/configs.ts';
import { newChain } from '../tls/pki.ts';
import { lines, pointerTo, SECRET, UNRESOLVABLE } from './harness.ts';

const url = `https://${UNRESOLVABLE}`;
const { ca } = await newChain();
const valid = pointerTo(url, { ca });
const base64 = btoa(JSON.stringify(valid));

function changed(reference: object, ignition: object = {}) {
  const merge = [{ ...valid.ignition.config.merge[0], ...reference }];
  return { ignition: { ...valid.ignition, config: { merge }, ...ignition } };
}
const header = (value?: string) => changed({ httpHeaders: [{ name: 'Authorization', value }] });
const tokenIn = (source: string) => changed({ source, httpHeaders: [] });
const trusting = (pem: string) =>
  changed(
    {},
    { security: { tls: { certificateAuthorities: [{ source: `data:;base64,${btoa(pem)}` }] } } },
  );

test.each<[string, string | object]>([
  ['JSON', valid],
  [
    'a replace',
    { ignition: { version: '3.2.0', config: { replace: valid.ignition.config.merge[0] } } },
  ],
  ['a kernel argument', `${asKernelArgument(valid)}\n`],
  ['a whole command line', `quiet ${asKernelArgument(valid)} console=ttyS0\n`],
  ['a line of GRUB', `linux /kernel '${asKernelArgument(valid)}' quiet`],
  ['a quoted value', `ignition.config.url="data:;base64,${base64}"`],
  ['an iPXE script', `#!ipxe\nkernel \${files}/kernel ${asKernelArgument(valid)}\nboot\n`],
  [
    'JSON that mentions the kernel argument',
    { ...valid, passwd: { users: [{ name: 'core', gecos: 'see ignition.config.url=a' }] } },
  ],
  ['a bare data: URL', `data:;base64,${base64}`],
])('user data is read as %s', async (_form, given) => {
  expect((await lines(given))[0]).toContain(`parse: spec 3.2.0, points at ${url}`);
});

test.each<[string, string | object, string]>([
  ['nothing', '', 'empty'],
  ['cut JSON', JSON.stringify(valid).slice(0, 220), 'line 1'],
  ['a bare token', SECRET, 'line 1'],
  ['a byte order mark', `\ufeff${JSON.stringify(valid)}`, 'byte order mark'],
  ['base64', base64.replace(/.{76}/g, '$&\n'), 'base64 -d'],
  ['a Secret in JSON', { kind: 'Secret', data: { value: base64 } }, '{.data.value}'],
  ['a Secret in YAML', `data:\n  value: ${base64}\nkind: Secret\n`, '{.data.value}'],
  ['an API answer', { id: 'a', token: SECRET, userData: valid }, 'jq .userData'],
  ['a payload', saying(SECRET), 'points at no server'],
  ['a cut kernel argument', `ignition.config.url=data:;base64,${base64.slice(0, 301)}`, 'cut off'],
  ['a kernel argument with a URL', `ignition.config.url=${url}/?t=${SECRET}`, 'not a data: URL'],
  ['spec 3.0.0', changed({}, { version: '3.0.0' }), 'ignores httpHeaders'],
  ['spec 2', changed({}, { version: '2.2.0' }), 'spec 2'],
  ['a token that ends in a newline', header(`Bearer ${SECRET}\n`), 'line break'],
  ['a header with no value', header(), 'has no value'],
  ['no token', tokenIn(`${url}/ignition`), 'no Authorization'],
  ['a token in the query', tokenIn(`${url}/ignition?token=${SECRET}`), 'in the URL'],
  ['a token in the path', tokenIn(`${url}/ignition/${SECRET}`), 'in the URL'],
  ['a token as a password', tokenIn(`https://a:${SECRET}@${UNRESOLVABLE}/ignition`), 'in the URL'],
  ['an impossible port', changed({ source: `${url}:99999/${SECRET}` }), 'host and port'],
  ['a blank line after the CA', trusting(`${ca}\n`), 'blank line'],
  ['a CA that is none', trusting(SECRET), 'PEM certificates'],
])('parse fails on %s', async (_mistake, given, cause) => {
  const [line, ...rest] = await lines(given);
  expect(line).toMatch(/^FAIL parse: /);
  expect(line).toContain(cause);
  expect(rest).toEqual([]);
});

test('parse fails on user data that is newer than the node', async () => {
  expect(await lines(valid, { spec: '3.1.0' })).toEqual([
    expect.stringContaining('only up to 3.1.0'),
  ]);
});

test('parse warns of a deadline that ends the boot', async () => {
  const [line] = await lines(changed({}, { timeouts: { httpTotal: 30 } }));
  expect(line).toMatch(/^warn parse: .*after 30 s/);
});
