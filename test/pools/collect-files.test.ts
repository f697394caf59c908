import { describe, expect, it } from 'vitest';
import { embedding, ignitionOf, manifestOf, repository } from './repository.ts';

const render = (...args: Parameters<typeof repository>) => repository(...args).render();
const matching = (...patterns: RegExp[]) => patterns.map((one) => expect.stringMatching(one));

describe('include', () => {
  it('merges files and folders in the order listed, and the pool last', async () => {
    const result = await render({
      'pools/worker/pool.yaml': 'include: [../../z, ../../a/one.ign]',
      'pools/worker/00.ign': ignitionOf('own'),
      'z/2.ign': ignitionOf('z2'),
      'z/1.yaml': manifestOf('1z'),
      'a/one.ign': ignitionOf('one'),
      'a/two.ign': ignitionOf('two'),
    });
    expect(result).toMatchObject({ words: ['1z', 'z2', 'one', 'own'], findings: [] });
  });

  it('follows the includes of an included folder, and merges a file once', async () => {
    const append = { storage: { files: [{ path: '/a', append: [{ source: 'data:,a' }] }] } };
    const { words, config } = await render(
      {
        'pools/worker/pool.yaml': 'include: [../base, ../../link, ../../shared/append.ign]',
        'pools/base/pool.yaml': 'include: [../../shared]',
        'pools/base/a.ign': ignitionOf('base'),
        'shared/a.ign': ignitionOf('shared'),
        'shared/append.ign': JSON.stringify({ ignition: { version: '3.3.0' }, ...append }),
      },
      { link: 'shared' },
    );
    expect(words).toEqual(['shared', 'base']);
    expect(config.storage).toEqual(append.storage);
  });

  it.each([
    ['include: [.]', 'pool.yaml: include: a cycle: . > .'],
    ['include: [../loop]', '../loop/pool.yaml: include: a cycle: . > ../loop > .'],
    ['include: [../gone]', 'pool.yaml: include: ../gone: no such file'],
    ['include: [../remote]', '../remote: a pool with a url cannot be included'],
    ['include: [../broken]', '../broken/pool.yaml:1:1: unknown key'],
    ['include: ../loop', 'pool.yaml:1:1: include must be a list'],
    ['filesDir: gone', 'pool.yaml: filesDir: gone: no such file'],
    ['filesDir: pool.yaml', 'pool.yaml: filesDir: pool.yaml: not a folder'],
    ['url: http://a.test\ninclude: [a]', 'pool.yaml:2:1: include cannot be used together with url'],
  ])('fails the pool with %j', async (settings, message) => {
    const { findings } = await render({
      'pools/worker/pool.yaml': settings,
      'pools/loop/pool.yaml': 'include: [../worker]',
      'pools/remote/pool.yaml': 'url: http://a.test',
      'pools/broken/pool.yaml': 'includes: []',
    });
    expect(findings).toEqual([expect.stringContaining(message)]);
  });

  it('names an included file in its findings, and warns of a folder with no config', async () => {
    const { findings } = await render({
      'pools/worker/pool.yaml': 'include: [../../shared, ../../docs]',
      'shared/a.ign': '{"ignition":{"version":"3.3.0"},"extra":1}',
      'docs/a.md': '',
    });
    expect(findings).toEqual(matching(/^..\/..\/docs: warning/, /^..\/..\/shared\/a.ign:1:33: /));
  });
});

describe('a subfolder', () => {
  const own = { 'pools/worker/a.ign': ignitionOf('own') };

  it('draws a warning if it holds a config, as does a symlink to a folder', async () => {
    const result = await render(
      { ...own, 'pools/worker/x/deep/b.ign': '', 'shared/c.ign': '', '../host/d.ign': '' },
      { 'pools/worker/y': '../../shared', 'pools/worker/z': '../../../host' },
    );
    expect(result.words).toEqual(['own']);
    expect(result.findings).toEqual(
      matching(/^x\/deep\/b.ign: warning: .*include/, /^y\/c.ign: .*include/, /^z: .*include/),
    );
  });

  it('draws none if it is included, hidden, the files directory, or without configs', async () => {
    const result = await render(
      {
        ...own,
        'pools/worker/pool.yaml': 'include: [x/deep, link]\nfilesDir: files',
        'pools/worker/x/deep/b.ign': ignitionOf('b'),
        'pools/worker/.old/c.ign': '',
        'pools/worker/files/daemon.json': '',
        'pools/worker/certs/ca.crt': '',
        'shared/d.ign': ignitionOf('d'),
      },
      { 'pools/worker/link': '../../shared', 'pools/worker/certs/loop': '.' },
    );
    expect(result).toMatchObject({ words: ['b', 'd', 'own'], findings: [] });
  });
});

describe('a kustomization', () => {
  const kustomizing = (text: string, more: Record<string, string> = {}) =>
    render({
      'pools/worker/kustomization.yaml': text,
      'pools/worker/a.yaml': manifestOf('a'),
      ...more,
    });

  it('gives what it lists, recursively, and warns of the other manifests', async () => {
    const result = await kustomizing('resources: [a.yaml, time]\nbases: [../../base]', {
      'pools/worker/retired.yaml': manifestOf('retired'),
      'pools/worker/retired.bu': 'variant: openshift',
      'pools/worker/time/Kustomization': 'kind: Kustomization\nresources: [b.yaml]',
      'pools/worker/time/b.yaml': manifestOf('b'),
      'base/kustomization.yml': 'resources: [c.yaml]',
      'base/c.yaml': manifestOf('c'),
      'base/d.yaml': '{',
    });
    expect(result.words).toEqual(['a', 'b', 'c']);
    expect(result.findings).toEqual(matching(/^..\/..\/base\/d.yaml: warn/, /^retired.yaml: warn/));
  });

  it('leaves in the Ignition configs beside it, which it cannot list', async () => {
    const result = await kustomizing('resources: [a.yaml]', {
      'pools/worker/a.bu': 'converted: true',
      'pools/worker/b.ign': ignitionOf('b'),
      'pools/worker/c.yaml': ignitionOf('c'),
    });
    expect(result.words).toEqual(['a', 'b', 'c']);
    expect(result.findings.filter((line) => !line.includes('is newer'))).toEqual([]);
  });

  it('leaves in a Butane file that embeds a file of its own name', async () => {
    const { config, findings } = await kustomizing('resources: [a.yaml]', {
      'pools/worker/proxy.bu': embedding('proxy.yaml'),
      'pools/worker/proxy.yaml': 'port: 3128',
    });
    expect([config.storage.files[0].path, findings]).toEqual(['/etc/embedded', []]);
  });

  it.each([
    'namespace: a\ncommonLabels: {team: a}\ncommonAnnotations: {a: b}\nnamePrefix: x-',
    'patches: []\ncomponents:',
    'patches: [{target: {kind: Deployment}, patch: ""}]',
  ])('is served with %j, which changes nothing', async (text) => {
    const result = await kustomizing(`resources: [a.yaml]\n${text}`);
    expect(result).toMatchObject({ words: ['a'], findings: [] });
  });

  it.each([
    ['patches: [{target: {kind: MachineConfig}}]', 'patches'],
    ['patches: [{target: {kind: Machine.*}}]', 'patches'],
    ['patchesStrategicMerge: [p]', 'patchesStrategicMerge'],
    ['components: [c]', 'components'],
    ['replacements: [{path: r}]', 'replacements'],
    ['helmCharts: [{name: c}]', 'helmCharts'],
    ['bases: [https://git.example.test/a]', 'remote'],
    ['bases: ["git@git.example.test:a/b"]', 'remote'],
    ['bases: [git.example.test/a/b?ref=v1]', 'remote'],
  ])('fails with %j', async (text, cause) => {
    const { findings } = await kustomizing(`resources: [a.yaml]\n${text}`);
    const line = new RegExp(`^kustomization.yaml:2:\\d+: error: .*${cause}.*kustomize build`);
    expect(findings).toEqual(matching(line));
  });

  it.each([
    ['gone.yaml', 'gone.yaml: no such file'],
    ['.', 'a cycle: . > .'],
    ['..', '..: holds no valid kustomization.yaml'],
  ])('fails if it lists %j', async (resource, message) => {
    const { findings } = await kustomizing(`resources:\n- ${resource}`);
    expect(findings).toEqual([expect.stringContaining(`.yaml:2:3: resources: ${message}`)]);
  });

  it('sets the role and the name, which decide what is used and in which order', async () => {
    const overlay = (role: string) =>
      `resources: [../base]\nnamePrefix: 0-\nlabels: [{pairs: {machineconfiguration.openshift.io/role: ${role}}}]`;
    const result = await kustomizing('resources: [a.yaml, ../../masters, ../../workers]', {
      'masters/kustomization.yaml': overlay('master'),
      'workers/kustomization.yaml': overlay('worker'),
      'base/kustomization.yaml': 'resources: [z.yaml]',
      'base/z.yaml': manifestOf('z', 'none'),
    });
    expect(result).toMatchObject({ words: ['z', 'a'], findings: matching(/role master/) });
  });

  it("is not Flux's object of that name", async () => {
    const result = await kustomizing('kind: Kustomization\nspec: {path: .}');
    expect(result).toMatchObject({ words: ['a'], findings: matching(/adds nothing/) });
  });
});

it.each(['pool.yaml', 'kustomization.yaml'])(
  'refuses a kustomization that %s names as a file',
  async (name) => {
    const key = name === 'pool.yaml' ? 'include' : 'resources';
    const { findings } = await repository({
      'base/kustomization.yaml': 'kind: Kustomization\nresources: [a.yaml]',
      'base/a.yaml': manifestOf('a'),
      'pools/worker/b.ign': ignitionOf('b'),
      [`pools/worker/${name}`]: `${key}: [../../base/kustomization.yaml]`,
    }).render();
    expect(findings).toEqual([expect.stringMatching(/error: .*name its folder instead/)]);
  },
);

it('warns of a template in a subfolder', async () => {
  const { findings } = await repository({
    'pools/worker/a.ign': ignitionOf('a'),
    'pools/worker/network/address.bu.tpl': '',
    'pools/worker/chart/_helpers.tpl': '',
  }).render();
  expect(findings).toEqual([
    expect.stringMatching(/^network.address.bu.tpl: warning: is left out/),
  ]);
});
