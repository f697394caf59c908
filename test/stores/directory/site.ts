import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { DirectoryStore } from '../../../src/stores/directory/store.ts';
import { captureLog } from '../../support/log.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';

/** A pools directory with the given files, and the path of a state directory not yet made. */
export function makeSite(files: Record<string, string> = {}) {
  const root = scratchDir();
  const poolsDir = join(root, 'pools');
  const stateDir = join(root, 'state');
  const { log, lines } = captureLog();
  mkdirSync(poolsDir);
  writeFiles(poolsDir, files);
  return {
    root,
    poolsDir,
    stateDir,
    lines,
    async open(dirs: { poolsDir?: string; stateDir?: string } = {}) {
      const store = new DirectoryStore({ poolsDir, stateDir, log, ...dirs });
      onTestFinished(() => store.close());
      await store.open(new AbortController().signal);
      return store;
    },
    putPool(name: string, config: string) {
      writeFiles(poolsDir, { [`${name}/config.ign`]: config });
    },
    removePool(name: string) {
      rmSync(join(poolsDir, name), { recursive: true });
    },
    putUnknownRecord(kind: string, name: string, text: string) {
      const files = { [`${kind}s/${name}`]: text, [`${kind}s/${name}.json`]: text };
      writeFiles(stateDir, files);
      const paths = Object.keys(files).map((file) => join(stateDir, file));
      return Promise.resolve(() =>
        paths.map((path) => [readFileSync(path), statSync(path).ctimeMs]),
      );
    },
  };
}

/** The text of every regular file under `dir`, by relative path. */
export function filesUnder(dir: string) {
  const paths = readdirSync(dir, { recursive: true, encoding: 'utf8' });
  return Object.fromEntries(
    paths
      .filter((path) => statSync(join(dir, path)).isFile())
      .map((path) => [path, readFileSync(join(dir, path), 'utf8')]),
  );
}
