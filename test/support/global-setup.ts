import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** Builds the command for this run alone, so that it disturbs no other run and no `npm start`. */
export default function buildCommand() {
  mkdirSync(join(ROOT, '.tools'), { recursive: true });
  const dist = mkdtempSync(join(ROOT, '.tools/dist-'));
  execFileSync('npm', ['run', '--silent', 'build'], {
    cwd: ROOT,
    env: { ...process.env, PILOTLIGHT_BUILD_DIR: dist },
    stdio: 'inherit',
  });
  process.env.TESTED_COMMAND = join(dist, 'main.js');
  return () => rmSync(dist, { recursive: true, force: true });
}
