import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { composeSource } from '../../src/cli/config-paths.ts';
import { formatFinding } from '../../src/ignition/finding.ts';
import { readPoolFolder } from '../../src/stores/directory/pool-folder.ts';
import type { ReadLimits } from '../../src/stores/directory/read-limits.ts';
import { machineConfig, parse } from '../ignition/configs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';

/** Each of these configs adds its own word as a kernel argument, so a payload shows their order. */
export const ignitionOf = (word: string) =>
  JSON.stringify({ ignition: { version: '3.3.0' }, kernelArguments: { shouldExist: [word] } });

export const manifestOf = (word: string, role = 'worker') =>
  JSON.stringify(machineConfig(word, role, { kernelArguments: [word] }));

export const butaneWith = (storage: object) =>
  JSON.stringify({ variant: 'fcos', version: '1.4.0', storage });

export const embedding = (local: string) =>
  butaneWith({ files: [{ path: '/etc/embedded', contents: { local } }] });

/** A checkout in `repo` of a scratch folder, whose paths may reach beside it with `..`. */
export function repository(files: Record<string, string>, links: Record<string, string> = {}) {
  const root = writeFiles(join(scratchDir(), 'repo'), files);
  for (const [link, target] of Object.entries(links)) {
    mkdirSync(dirname(join(root, link)), { recursive: true });
    symlinkSync(target, join(root, link));
  }
  const poolsDir = join(root, 'pools');
  const read = (pool = 'worker', limits: Partial<ReadLimits> = {}) =>
    readPoolFolder(join(poolsDir, pool), { limits: { poolsDir, ...limits } });
  return {
    root,
    read,
    async render(...args: Parameters<typeof read>) {
      const { payload, findings } = composeSource(await read(...args));
      const config = parse(payload);
      return {
        config,
        words: config?.kernelArguments?.shouldExist,
        findings: findings.map(formatFinding),
      };
    },
  };
}
