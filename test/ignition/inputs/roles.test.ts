import { describe, expect, it } from 'vitest';
import { mayNameRole } from '../../../src/ignition/folder.ts';
import { bytesOf, compose, machineConfig } from '../configs.ts';

const marking = (name: string, role?: string) =>
  machineConfig(name, role, { kernelArguments: [name] });
const rendered = (pool: string, digit = '0') => marking(`rendered-${pool}-${digit.repeat(32)}`);
const listOf = (...items: object[]) => ({ kind: 'List', items });

function select(documents: object[], folderName: string, roles?: string[]) {
  const files = Object.fromEntries(documents.map((one, index) => [`${index}.json`, one]));
  // The renderer passes the folder's name only if it may matter.
  const named = mayNameRole(
    documents.map((one) => ({ name: 'a', bytes: bytesOf(one) })),
    folderName,
  );
  const result = compose(files, { roles, folderName: named ? folderName : undefined });
  const used = result.config?.kernelArguments.shouldExist.map((name: string) =>
    name.replace(/-\w{32}$/, ''),
  );
  return { used, found: result.findings.map(({ severity, code }) => `${severity} ${code}`) };
}

describe('a folder with only one role', () => {
  it.each([
    ['master', 'worker', ['error wrong-role']],
    ['worker', 'master', ['error wrong-role']],
    ['arbiter', 'infra', ['error wrong-role']],
    ['worker', 'worker-rt', ['warning wrong-role']],
    ['infra', 'worker', []],
    ['control-plane', 'master', []],
  ])('named %s, with configs for %s, draws %j', (folder, role, found) => {
    expect(select([marking('a', role)], folder).found).toEqual(found);
    expect(select([marking('a', role)], folder, [role])).toEqual({ used: ['a'], found: [] });
  });
});

describe('rendered configs', () => {
  it('are skipped beside what they were made from, in a List or in files', () => {
    const found = ['warning rendered-skipped'];
    const dump = listOf(marking('50-a', 'worker'), rendered('worker'));
    expect(select([dump], 'worker')).toEqual({ used: ['50-a'], found });
    const files = [marking('00-worker', 'worker'), rendered('worker')];
    expect(select(files, 'worker')).toEqual({ used: ['00-worker'], found });
  });

  it('serve alone, or with additions', () => {
    expect(select([rendered('worker')], 'a')).toEqual({ used: ['rendered-worker'], found: [] });
    for (const [pool, role] of [['worker', 'worker'], ['worker'], ['infra', 'worker']]) {
      const { used } = select([rendered(pool), marking('99-a', role)], 'a');
      expect(used).toEqual(['99-a', `rendered-${pool}`]);
    }
  });

  it('draw a warning alone in the folder of another role', () => {
    const found = ['warning wrong-role'];
    expect(select([rendered('master')], 'worker')).toEqual({ used: ['rendered-master'], found });
  });

  it('are chosen by the role in their names, and must leave only one', () => {
    const both = [rendered('master'), rendered('worker')];
    expect(select(both, 'worker').used).toEqual(['rendered-worker']);
    const twice = [rendered('worker'), rendered('worker', '1')];
    expect(select(twice, 'worker').found).toEqual(['error several-rendered']);
  });
});
