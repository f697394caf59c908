import fc from 'fast-check';
import { checkPayload } from '../../../src/ignition/check.ts';
import { SPECS } from '../../../src/ignition/spec.ts';
import { configs } from '../arbitraries.ts';
import { bytesOf, dataUrl, gzipped, hashed, ignition, machineConfig } from '../configs.ts';

const ENCAPSULATED = '/etc/ignition-machine-config-encapsulated.json';
const UNIT_FOLDER = '/etc/systemd/system';
/** Many of these lie below another, or where a unit is written. */
const PATHS = [
  '/a',
  '/a/b',
  '/a/b/c',
  '/a-b',
  '/é\u202e',
  '/etc',
  '/etc/hostname',
  '/etc/hostname/x',
]
  .concat([`${UNIT_FOLDER}/a.service`, `${UNIT_FOLDER}/b.service.d/a.conf`, ENCAPSULATED])
  .concat(['/p', '/q', '/r', '/s']);

const maybe = <T>(...values: T[]) => fc.constantFrom(undefined, ...values);
const encapsulated = { spec: { config: { ignition: { version: '3.6.0' } } } };

const node = fc.oneof(
  fc.record({
    list: fc.constant('files'),
    mode: maybe(0o644, 0o644, 0o600, 0o4755),
    contents: maybe<object>(
      { source: 'data:,a' },
      gzipped(encapsulated),
      { source: dataUrl(encapsulated) },
      { source: 'data:,a', verification: hashed('a', 'sha256') },
    ),
  }),
  fc.record({ list: fc.constant('directories'), mode: maybe(0o755, 0o755, 0o1777) }),
  fc.record({
    list: fc.constant('links'),
    target: fc.constantFrom('/a', '/p', '../q', '/a/b'),
    hard: maybe(true, false),
  }),
);
const contents = maybe('', '[Unit]\nDescription=é\u2028\n');
const unit = fc.record({
  name: fc.constantFrom('a.service', 'b.service', 'c.service'),
  contents,
  dropins: fc.array(fc.record({ name: fc.constant('a.conf'), contents }), { maxLength: 1 }),
});

/** Configs whose entries break rules only together with those of another config. */
const colliding = fc
  .record({
    nodes: fc.uniqueArray(fc.tuple(fc.constantFrom(...PATHS), node), {
      selector: ([path]) => path,
      maxLength: 4,
    }),
    units: fc.uniqueArray(unit, { selector: ({ name }) => name, maxLength: 2 }),
    version: fc.constantFrom(...SPECS),
    config: maybe<object>(undefined, undefined, { merge: [{ source: 'http://127.0.0.1:1/a' }] }),
  })
  .map(({ nodes, units, version, config }) => {
    const storage: Record<string, object[]> = {};
    for (const [path, { list, ...rest }] of nodes) (storage[list] ??= []).push({ path, ...rest });
    return ignition({ ignition: { config }, storage, systemd: { units } }, version);
  });

const anyConfig = fc.oneof(colliding, configs({ mistakes: false }));
const fragment = fc.oneof({ arbitrary: anyConfig, weight: 8 }, configs({ mistakes: true }));

/** A valid payload, in any layout that a renderer might give it, and what one node adds to it. */
export const overlayCases = fc.record({
  payload: fc
    .tuple(anyConfig, maybe(1))
    .map(([config, indent]) => Buffer.from(JSON.stringify(config, undefined, indent)))
    .filter((bytes) => checkPayload(bytes).summary !== undefined),
  content: fc.oneof(
    fc.record({
      node: fc.record({
        hostname: maybe('n1'),
        config: fragment.map((one) => JSON.stringify(one)),
      }),
    }),
    fc.array(fc.tuple(fragment, fc.boolean()), { maxLength: 2 }).map((templates) => {
      const files = templates.map(([config, isMachineConfig], at) => ({
        name: `${at}.ign.tpl`,
        bytes: bytesOf(isMachineConfig ? machineConfig(`${at}`, undefined, { config }) : config),
      }));
      return { machine: { name: 'm1', variables: {}, templates: { digest: 'templates', files } } };
    }),
  ),
  extra: fc.oneof(
    { arbitrary: fc.constant(undefined), weight: 3 },
    colliding.map((config) => ({ id: 'extra', config: JSON.stringify(config), values: {} })),
  ),
  spec: maybe(undefined, undefined, undefined, ...SPECS),
});
