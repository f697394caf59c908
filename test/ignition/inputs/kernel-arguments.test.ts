import { expect, it } from 'vitest';
import { compose, ignition, machineConfig } from '../configs.ts';

/** Each text holds the arguments of one MachineConfig, in which `+` joins two into one entry. */
function merge(...texts: string[]) {
  const configs = texts.map((text, index) => {
    const kernelArguments = text.split(' ').map((entry) => entry.replace('+', ' '));
    return [`${index}.json`, machineConfig(`mc-${index}`, 'worker', { kernelArguments })];
  });
  const { config, findings } = compose(Object.fromEntries(configs));
  return { line: config?.kernelArguments.shouldExist.join(' '), findings };
}

const LARGE = 'hugepagesz=1G hugepages=8';

it.each([
  [['quiet a=1', 'b quiet a=1'], 'quiet a=1 b'],
  [['console=a console=b', 'console=a console=b'], 'console=a console=b'],
  [[LARGE, 'hugepagesz=2M hugepages=9', LARGE], `${LARGE} hugepagesz=2M hugepages=9`],
  [
    ['hugepagesz=1G+hugepages=8', 'hugepagesz=2M+hugepages=8'],
    `${LARGE} hugepagesz=2M hugepages=8`,
  ],
  [['selinux=1 a', 'selinux=0', 'selinux=1'], 'a selinux=0 selinux=1'],
  [['selinux=1', 'quiet+selinux=0', 'selinux=1'], 'quiet selinux=0 selinux=1'],
  [['quiet+selinux=1', 'selinux=0', 'quiet+selinux=1'], 'selinux=0 quiet selinux=1'],
  [['a-b=1', 'a_b=0', 'a-b=1'], 'a_b=0 a-b=1'],
])('gives %j the meaning that it has in a cluster', (texts, line) => {
  expect(merge(...texts)).toEqual({ line, findings: [] });
});

it.each([
  [[LARGE, 'hugepagesz=2M hugepages=8'], 'mc-1'],
  [[LARGE, 'hugepagesz=2M hugepages=9', 'hugepagesz=1G hugepages=4'], 'mc-2'],
  [[`${LARGE} hugepagesz=2M hugepages=8`], 'mc-0'],
])('refuses %j, which would lose huge pages', (texts, name) => {
  const message = expect.stringMatching(`^${name} repeats this argument of mc-0`);
  expect(merge(...texts).findings[0]).toMatchObject({ severity: 'error', message });
});

it('refuses a repeated entry whose move would override another argument', () => {
  const message = expect.stringMatching('^is overridden by a repeated entry');
  expect(merge('a=1+b=1', 'a=2', 'a=1+b=1', 'b=2').findings).toMatchObject([
    { severity: 'error', file: '3.json', message },
  ]);
});

it("keeps Ignition's own union among plain configs", () => {
  const having = (argument: string) => ignition({ kernelArguments: { shouldExist: [argument] } });
  const { config } = compose({ a: having('x=1'), b: having('x=0'), c: having('x=1') });
  expect(config.kernelArguments.shouldExist).toEqual(['x=1', 'x=0']);
});

it('does not bring back a repeated argument that a later config removes', () => {
  const having = (name: string, x: string) =>
    machineConfig(name, 'worker', { kernelArguments: [x] });
  const d = ignition({ kernelArguments: { shouldNotExist: ['x=1'] } });
  const files = { a: having('a', 'x=1'), b: having('b', 'x=0'), c: having('c', 'x=1'), d };
  expect(compose(files).config.kernelArguments.shouldExist).toEqual(['x=0']);
});
