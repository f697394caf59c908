import { describe, expect, it } from 'vitest';
import { belongsToPool, mayNameRole } from '../../src/ignition/folder.ts';
import { bytesOf, compose, ignition, machineConfig, withFiles } from './configs.ts';

describe('belongsToPool', () => {
  it.each(['a.ign', 'a.json', 'a.yaml', 'A.YML', 'a.bu', 'my pool.yaml'])('takes %s', (name) => {
    expect(belongsToPool(name)).toBe(true);
  });

  it.each(['a.butane', 'a.fcc', 'a.RCC'])('does not pass over the Butane file %s', (name) => {
    expect(belongsToPool(name)).toBe(true);
    const { errors } = compose({ [name]: 'variant: fcos', 'b.ign': ignition() });
    expect(errors).toEqual(['unknown-version version']);
    expect(compose({ [name]: 'variant: fcos', 'a.ign': ignition() }).errors).toEqual([]);
  });

  it.each([
    '.a.ign',
    '._a.ign',
    'a.ign~',
    'a.ign.bak',
    '#a.ign#',
    '~$a.json',
    'README.md',
    'pool.yaml',
    'ca.crt',
  ])('leaves out %s', (name) => {
    expect(belongsToPool(name)).toBe(false);
  });
});

describe('mayNameRole', () => {
  const infra = JSON.stringify(machineConfig('a', 'infra', {}));
  const mayName = (content: string | object, folder: string) =>
    mayNameRole([{ name: 'a.json', bytes: bytesOf(content) }], folder);

  it('is true of a role, however it is spelled or saved', () => {
    expect(mayName(infra, 'infra')).toBe(true);
    expect(mayName(Buffer.from(infra, 'utf16le'), 'infra')).toBe(true);
    expect(mayName(infra.replace('infra', '\\u0069nfra'), 'infra')).toBe(true);
    expect(mayName(infra.replace('/role', '/Role'), 'infra')).toBe(true);
  });

  it('is false of another name, and of configs without roles', () => {
    expect(mayName(infra, 'pool-7')).toBe(false);
    expect(mayName(withFiles({ path: '/infra' }), 'infra')).toBe(false);
  });

  it('is not set off by the escapes that are common in units', () => {
    const unit = 'contents: |\n  Requires=dev-disk-by\\x2dlabel.device\n  ExecStart=a \\\n    b\n';
    expect(mayName(unit, 'pool-7')).toBe(false);
  });
});
