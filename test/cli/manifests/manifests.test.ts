import { execFileSync, spawnSync } from 'node:child_process';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { cleanEnv, pilotlight, runCli } from '../../support/cli.ts';
import { saying, wordIn } from '../../support/configs.ts';
import { templateOf } from '../../support/machines.ts';
import { findPrograms } from '../../support/programs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';

const programs = await findPrograms('kubectl');

const butane = (path, contents) =>
  `variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n    - path: ${path}\n      contents: { ${contents} }\n`;
const object = (kind, fullName, fields, apiVersion = 'v1') => {
  const [name, namespace] = fullName.split(':').reverse();
  return { apiVersion, kind, metadata: { name, namespace }, ...fields };
};
const pool = (name, spec) => object('IgnitionPool', name, { spec }, 'pilotlight.dev/v1');
const configMap = (name, data) => object('ConfigMap', name, { data });
const stream = (...objects) => objects.map((one) => stringify(one, { lineWidth: 0 })).join('---\n');
const BASE = { include: [{ configMap: 'base' }] };
const JOINING = { include: [{ secret: 'join' }], config: butane('/etc/join', 'local: token') };

/** Writes the files, and gives a function that runs the command among them. */
function among(files) {
  const cwd = writeFiles(scratchDir(), files);
  return async (...args) => {
    const result = await runCli(args, { cwd });
    return { ...result, lines: result.stdout.trimEnd().split('\n') };
  };
}

it.skipIf(!programs)(
  "gives a folder's payload for the ConfigMap that kustomize makes of it",
  () => {
    const folder = {
      '10-text.bu': butane('/etc/motd', 'local: motd').replaceAll('\n', '\r\n'),
      '20-binary.bu': Buffer.from(`\ufeff${butane('/etc/blob', 'local: blob.bin')}`, 'utf16le'),
      '30-word.ign': saying('hi'),
      '40-own.bu.tpl': templateOf('{{.name}}'),
      motd: '\ufeff  héllo  \r\n\n\tthere',
      'blob.bin': Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)),
    };
    const cwd = writeFiles(scratchDir(), {
      'machines.csv': 'name,pool\nw-1,web\n',
      'pool.yaml': stream(pool('web', BASE)),
      'kustomization.yaml': stringify({
        namespace: 'team-a',
        resources: ['pool.yaml'],
        generatorOptions: { disableNameSuffixHash: true },
        configMapGenerator: [
          { name: 'base', files: Object.keys(folder).map((key) => `web/${key}`) },
        ],
      }),
    });
    writeFiles(`${cwd}/web`, folder);
    const input = execFileSync(programs.kubectl, ['kustomize', cwd]);
    expect(String(input)).toContain('binaryData:');
    const run = (...args) => {
      const [node, ...rest] = pilotlight(...args);
      return spawnSync(node, rest, { cwd, input, env: cleanEnv(), encoding: 'utf8' });
    };

    for (const flags of [[], ['--machine', 'w-1', '--machines', 'machines.csv']]) {
      const { stdout } = run('render', 'web', ...flags);
      expect(stdout).toContain(flags.length > 0 ? '/etc/own' : '/etc/blob');
      expect(run('render', '-', ...flags)).toMatchObject({ stdout, stderr: '', status: 0 });
    }
    const diff = JSON.parse(run('diff', '--local', 'web', '-', '--json').stdout);
    expect(diff).toMatchObject({ samePayload: true, affected: [], unaffected: ['w-1'] });
    expect(run('validate', '.').stderr).toContain('kubectl kustomize .');
  },
);

describe('validate', () => {
  it('places findings in the manifests, once for all the pools that share an object', async () => {
    const bad = butane('relative', 'inline: a');
    const run = among({
      'm/pools.yaml': stream(
        pool('a', { include: [{ configMap: 'base' }, { secret: 'join' }], config: bad }),
        pool('b', BASE),
      ),
      'm/more/base.yaml': stream(
        configMap('base', { 'a.bu': bad, 'own.bu.tpl': templateOf('{{.ip}}') }),
      ),
      'm/more/join.json': JSON.stringify({
        kind: 'List',
        items: [object('Secret', 'join', { data: { 'b.bu': btoa(bad) } }), object('Service', 'a')],
      }),
      'm/more/unrelated.bu': 'no manifest',
      'm/machines.csv': 'name,pool\nw-1,team-a:b\n',
    });
    const cause = 'storage.files[0].path: must start with /';
    expect((await run('validate', 'm')).lines).toEqual([
      `m/more/base.yaml:11:17: error: ConfigMap base > a.bu > ${cause}`,
      `m/more/join.json:1:102: error: Secret join > b.bu > ${cause} (line 5 of b.bu)`,
      `m/pools.yaml:14:17: error: IgnitionPool a > spec.config > ${cause}`,
      expect.stringMatching(/^m\/more\/base.yaml:19:\d+: .*own.bu.tpl: machine w-1: unknown var/),
      'Not valid: 4 errors, 0 warnings',
    ]);
  });

  it('reports what the API server would refuse', async () => {
    const data = { 'a.bu': { variant: 'fcos' }, port: 80, 'a/b': '', twice: '' };
    const run = among({
      'a.yaml': stream(
        pool('a', { rotateEvery: 5 }),
        { ...pool('B', {}), apiVersion: 'v1', config: '' },
        { ...pool('misspelt', {}), kind: 'Ignitionpool' },
        pool('c', { include: [{ configMap: 'base' }, { secret: 'big' }] }),
        { ...configMap('base', data), binaryData: { twice: '', text: 'a b' }, stringData: {} },
        object('Secret', 'big', { stringData: { a: 'a'.repeat(2 ** 20 + 1) } }),
      ),
    });
    const { findings } = JSON.parse((await run('validate', '--json', 'a.yaml')).stdout);
    expect(findings[0]).toMatchObject({ line: 6, message: expect.stringMatching(/^spec.rotateE/) });
    expect(findings.map(({ code, path }) => `${code} ${path}`)).toEqual([
      'invalid-spec IgnitionPool a',
      'invalid-spec IgnitionPool B > apiVersion',
      'invalid-spec IgnitionPool B > metadata.name',
      'unknown-field IgnitionPool B > config',
      'invalid-spec Ignitionpool misspelt > kind',
      'unknown-field ConfigMap base > stringData',
      'not-base64 ConfigMap base > binaryData.text',
      'wrong-type ConfigMap base > data.a.bu',
      'wrong-type ConfigMap base > data.port',
      'invalid-key ConfigMap base > data.a/b',
      'repeated-key ConfigMap base > data.twice',
      'too-large Secret big',
    ]);
  });

  it('checks the rest of a pool whose Secret is sealed, and is strict about one that is absent', async () => {
    const config = butane('/etc/join', 'local: token, compression: gzip');
    const run = among({
      'pool.yaml': stream(pool('a:web', { ...JOINING, config })),
      'sealed.yaml': stream(object('SealedSecret', 'a:join')),
      'sops.yaml': stream(object('Secret', 'a:join', { data: { token: 'ENC[]' }, sops: { a: 1 } })),
      'elsewhere.yaml': stream(object('Secret', 'b:join')),
      'bad.yaml': stream(pool('web', { ...JOINING, config: butane('join', 'local: token') })),
    });
    const strict = (other) => run('validate', '--strict', 'pool.yaml', other);
    const [sealed, sops, absent, bad, rendered] = await Promise.all([
      ...['sealed.yaml', 'sops.yaml', 'elsewhere.yaml'].map(strict),
      run('validate', 'bad.yaml'),
      run('render', 'pool.yaml', 'sealed.yaml'),
    ]);
    expect(sealed).toMatchObject({ code: 0, stdout: expect.stringContaining('a SealedSecret') });
    expect(sops).toMatchObject({ code: 0, stdout: expect.stringContaining('is encrypted') });
    expect(absent.lines).toEqual([
      expect.stringMatching(/^pool.yaml:8:7: warning: .*Secret join is not .*, but of b$/),
      'Not valid: 0 errors, 1 warning',
    ]);
    expect(bad.lines[1]).toContain('must start with /');
    expect(rendered).toMatchObject({ code: 1, stdout: '' });
  });

  it('takes a folder with a config of its own for a pool, whatever else it holds', async () => {
    const run = among({
      'pools/web/a.yaml': saying('own'),
      'pools/web/deploy.yaml': stream(pool('web', { config: saying('other') })),
    });
    const [checked, rendered] = await Promise.all([
      run('validate', 'pools'),
      run('render', 'pools/web'),
    ]);
    expect(checked.lines[0]).toContain('IgnitionPool adds nothing');
    expect(wordIn(rendered.stdout)).toBe('own');
  });

  it('does not take a field of another kind, or the input of a kustomization, for such a config', async () => {
    const web = stream(pool('web', { config: saying('web') }));
    const run = among({
      'capi/web.yaml': web,
      'capi/aws.yaml': stream(object('AWSMachineTemplate', 'web', { spec: { ignition: {} } })),
      'flat/web.yaml': web,
      'flat/a.ign': saying('a'),
      'flat/kustomization.yaml':
        'resources: [web.yaml]\nconfigMapGenerator: [{name: a, files: [a.ign]}]',
    });
    const [capi, flat, poolless] = await Promise.all([
      run('render', 'capi'),
      run('validate', 'flat'),
      run('validate', 'capi/aws.yaml'),
    ]);
    expect(wordIn(capi.stdout)).toBe('web');
    expect(flat.stderr).toContain('`kubectl kustomize flat`');
    expect(poolless.lines[0]).toMatch(/^error: .*, and no IgnitionPool$/);
  });

  it('warns of two pools of a namespace with one user-data Secret', async () => {
    const spec = { config: saying('a'), userDataSecret: 'user-data' };
    const items = ['a:web', 'b:web', 'a:db'].map((name) => pool(name, spec));
    const run = among({ 'list.yaml': stream({ kind: 'List', items }) });
    expect((await run('validate', 'list.yaml')).lines).toEqual([
      expect.stringContaining('warning: IgnitionPool db > spec.userDataSecret: pool web names'),
      'Valid: 0 errors, 1 warning',
    ]);
  });
});

describe('render', () => {
  it('chooses among pools by name, namespace or machine', async () => {
    const run = among({
      'all.yaml': stream(
        ...['a', 'b'].flatMap((team) => [
          pool(`${team}:web`, BASE),
          configMap(`${team}:base`, { 'a.ign': saying(team) }),
        ]),
        pool('db', { config: saying('db') }),
      ),
      'machines.csv': 'name,pool\nw-1,b:web\n',
    });
    const render = (...flags) => run('render', 'all.yaml', '--machines', 'machines.csv', ...flags);
    const [a, db, machine, none, both, wrong] = await Promise.all([
      render('--pool', 'a:web'),
      render('--pool', 'db'),
      render('--machine', 'w-1'),
      render(),
      render('--pool', 'web'),
      render('--pool', 'db', '--machine', 'w-1'),
    ]);
    expect([a, db, machine].map(({ stdout }) => wordIn(stdout))).toEqual(['a', 'db', 'b']);
    for (const { code, stderr } of [none, both]) {
      expect([code, stderr]).toEqual([2, expect.stringContaining('a:web, b:web, db; choose one')]);
    }
    expect(wrong.stderr).toContain('machine w-1 is in pool b:web, not in db');
  });

  it('prints nothing while any manifest cannot be parsed', async () => {
    const run = among({ 'a.yaml': stream(pool('a', { config: saying('a') })), 'b.yaml': 'a: [' });
    const result = await run('render', 'a.yaml', 'b.yaml');
    expect(result).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^b.yaml:1/),
    });
  });
});

describe('diff --local', () => {
  const version = (word, hash) => [
    pool('a:web', { include: [{ configMap: `base-${hash}` }], rotateEvery: `${word.length}h` }),
    configMap(`a:base-${hash}`, { 'a.ign': saying(word), 'b.bu.tpl': templateOf('same') }),
    pool('b:web', { config: saying('same') }),
  ];

  it('pairs pools by namespace and name', async () => {
    const run = among({
      'old.yaml': stream(...version('one', 'b'.repeat(10)), pool('gone', { config: saying('a') })),
      'new/all.yaml': stream(pool('c:db', JOINING), ...version('three', 'c'.repeat(10)).reverse()),
      'empty.yaml': '',
    });
    const diff = (from) => run('diff', '--local', from, 'new', '--json');
    const [{ stdout, stderr }, first] = await Promise.all([diff('old.yaml'), diff('empty.yaml')]);
    const settings = { name: 'spec', fields: [{ path: 'rotateEvery', from: '3h', to: '5h' }] };
    expect(JSON.parse(stdout).pools).toMatchObject([
      { name: 'a:web', action: 'changed', changes: [{ name: '/etc/word' }, settings] },
      { name: 'b:web', action: 'unchanged' },
      { name: 'c:db', action: 'added', changes: [{ name: '/etc/join' }, {}, { name: 'spec' }] },
      { name: 'gone', action: 'removed' },
    ]);
    expect(stderr).toContain('Secret join is not among the manifests');
    expect(JSON.parse(first.stdout).pools.map(({ action }) => action)).toEqual(
      Array(3).fill('added'),
    );
  });

  it('masks what comes from a Secret, and nothing else', async () => {
    const side = (word) =>
      stream(
        pool('web', { ...JOINING, include: [...BASE.include, ...JOINING.include] }),
        configMap('base', { 'a.ign': saying(`open-${word}`) }),
        object('Secret', 'join', {
          stringData: {
            token: `hunter-${word}`,
            'a.bu': `variant: fcos\nversion: 1.5.0\nkernel_arguments: {should_exist: [hunter-${word}]}`,
          },
        }),
      );
    const run = among({ 'old.yaml': side('one'), 'new.yaml': side('two') });
    const diff = (...flags) => run('diff', '--local', 'old.yaml', 'new.yaml', ...flags);
    const [masked, shown] = await Promise.all([diff(), diff('--show-secrets')]);
    expect(masked.stdout).toMatch(/changed file \/etc\/join\n.*masked[^]*\+open-two/);
    expect(masked.stdout).not.toContain('hunter');
    expect(shown.stdout.match(/hunter-two/g)).toHaveLength(2);
  });
});
