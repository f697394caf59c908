import { describe, expect, it } from 'vitest';
import { formatFinding } from '../../../src/ignition/finding.ts';
import { compose, gzipped, hashed, ignition, machineConfig, withFiles } from '../configs.ts';

const writing = (name: string, ...files: object[]) =>
  machineConfig(name, 'worker', { config: withFiles(...files) });
const contents = { source: 'data:,a' };

describe('order and roles', () => {
  const marking = (name: string, role?: string) =>
    machineConfig(name, role, { kernelArguments: [name] });
  const orderOf = (files: Record<string, object>, options = {}) =>
    compose(files, options).config?.kernelArguments.shouldExist;
  const cluster = {
    a: marking('90-w', 'worker'),
    b: marking('10-i', 'infra'),
    c: marking('50-m', 'master'),
  };

  it('orders MachineConfigs by their own name, and plain configs among them by file name', () => {
    const plain = ignition({ kernelArguments: { shouldExist: ['20'] } });
    expect(
      orderOf({ a: marking('30', 'master'), b: marking('10', 'master'), '20.ign': plain }),
    ).toEqual(['10', '20', '30']);
  });

  it('puts worker before custom roles', () => {
    expect(orderOf(cluster, { roles: ['infra', 'worker'] })).toEqual(['90-w', '10-i']);
  });

  it.each([
    [{ folderName: 'master' }, ['50-m']],
    [{ folderName: 'worker' }, ['90-w']],
    [{ folderName: 'infra' }, ['90-w', '10-i']],
    [{ folderName: 'master', roles: ['infra'] }, ['10-i']],
  ])('with %j uses %j', (options, names) => {
    expect(orderOf(cluster, options)).toEqual(names);
  });

  it('always uses a MachineConfig without a role, and warns of each that it skips', () => {
    const files = { ...cluster, d: marking('00'), e: machineConfig('x', 'master', { fips: true }) };
    expect(orderOf(files, { roles: ['worker'] })).toEqual(['00', '90-w']);
    const { warnings } = compose(files, { roles: ['worker'] });
    expect(warnings.sort()).toEqual(['role-missing', ...Array(3).fill('role-skipped')]);
  });

  it('does not guess among several roles', () => {
    expect(compose(cluster, { folderName: 'pool' }).findings).toMatchObject([
      { code: 'several-roles', message: expect.stringContaining('infra, master, worker') },
    ]);
  });

  it('refuses roles that match nothing', () => {
    expect(compose({ ...cluster, d: ignition() }, { roles: ['wroker'] }).errors).toEqual([
      'role-not-found',
    ]);
  });

  it('warns when two share a name', () => {
    expect(compose({ a: marking('a'), b: marking('a') }).warnings).toEqual([
      'repeated-name metadata.name',
    ]);
  });
});

describe('files', () => {
  it('overwrite by default if they have contents and no config says otherwise', () => {
    const { config } = compose({
      a: writing('a', { path: '/kept', contents, overwrite: false }, { path: '/empty' }),
      b: writing('b', { path: '/kept', contents }, { path: '/new', contents }),
      c: withFiles({ path: '/plain', contents }),
    });
    expect(config.storage.files).toEqual([
      { path: '/kept', contents, overwrite: false },
      { path: '/empty' },
      { path: '/new', contents, overwrite: true },
      { path: '/plain', contents },
    ]);
  });

  it('inherit compression and hash only along with the old contents', () => {
    const old = { ...gzipped('old'), verification: hashed('old') };
    const { config } = compose({
      a: writing('a', { path: '/a', contents: old, mode: 384 }, { path: '/b', contents: old }),
      b: writing('b', { path: '/a', contents }, { path: '/b', mode: 384 }),
    });
    expect(config.storage.files).toEqual([
      { path: '/a', contents, mode: 384, overwrite: true },
      { path: '/b', contents: old, mode: 384, overwrite: true },
    ]);
  });
});

describe('the rest of spec', () => {
  it('turns kernelArguments into those of spec 3.3, and says when one cannot repeat', () => {
    const spec = { config: ignition({}, '3.2.0'), kernelArguments: ['a=1', 'b', 'a=1'] };
    const { config, warnings } = compose({ a: machineConfig('a', 'worker', spec) });
    expect(config).toEqual(ignition({ kernelArguments: { shouldExist: ['a=1', 'b'] } }));
    expect(warnings).toEqual(['repeated-argument spec.kernelArguments[2]']);
  });

  it.each(
    Object.entries({
      fips: true,
      kernelType: 'realtime',
      extensions: ['usbguard'],
      osImageURL: 'a/b',
    }),
  )('refuses %s, and points to the pod renderer', (key, value) => {
    expect(
      compose({ a: machineConfig('a', 'worker', { config: ignition(), [key]: value }) }).findings,
    ).toMatchObject([
      { severity: 'error', path: `spec.${key}`, message: expect.stringContaining('pod renderer') },
    ]);
  });

  it('accepts those fields at their defaults', () => {
    const spec = {
      config: ignition(),
      fips: false,
      kernelType: 'default',
      extensions: [],
      osImageURL: '',
    };
    expect(compose({ a: machineConfig('a', 'worker', spec) }).findings).toEqual([]);
  });

  it('takes a config with only an empty version for none', () => {
    const blank = machineConfig('a', 'worker', {
      config: { ignition: { version: '' }, storage: {} },
    });
    expect(compose({ a: blank, b: ignition() })).toMatchObject({
      errors: [],
      warnings: ['empty-machine-config'],
    });
  });

  it('tells of a missing version and a misplaced section together', () => {
    const { findings } = compose({
      a: machineConfig('a', 'worker', {
        config: { storage: { files: [{ path: '/a' }] } },
        systemd: {},
      }),
    });
    expect(findings.map(formatFinding)).toEqual([
      expect.stringContaining('error: spec.config.ignition.version: is missing'),
      expect.stringContaining('spec.systemd: ignored here: systemd belongs under spec.config'),
    ]);
  });
});

describe('other kinds', () => {
  it.each([
    [{ kind: 'KubeletConfig' }, 'error', /KubeletConfig .*pod renderer/],
    [{ kind: 'Machineconfig' }, 'error', /did you mean MachineConfig/],
    [
      { kind: 'ConfigMap', data: { config: 'apiVersion: machineconfiguration.openshift.io/v1' } },
      'error',
      /inside a ConfigMap/,
    ],
    [{ kind: 'MachineConfigPool' }, 'warning', /MachineConfigPool .*ignored/],
  ])('%j draws a finding', (document, severity, cause) => {
    expect(compose({ a: document, b: ignition() }).findings).toMatchObject([
      { severity, message: expect.stringMatching(cause) },
    ]);
  });
});

it('warns of a MachineConfig whose role label is misspelt, beside one that has it', () => {
  const spec = { kernelArguments: ['a'] };
  const misspelt = JSON.stringify(machineConfig('a', 'master', spec)).replace('/role', '/roles');
  const worker = machineConfig('b', 'worker', spec);
  expect(compose({ 'a.json': misspelt, 'b.json': worker }).warnings).toEqual(['role-missing']);
  expect(compose({ 'a.json': misspelt }).warnings).toEqual([]);
});
