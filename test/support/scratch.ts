import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { WhenDone } from './lifetime.ts';

/** An empty directory that is removed when the test ends. */
export function scratchDir(whenDone: WhenDone = onTestFinished) {
  const dir = mkdtempSync(join(tmpdir(), 'pilotlight-'));
  whenDone(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  return dir;
}

/** Writes files by relative path, making their folders. */
export function writeFiles(dir: string, files: Record<string, string | Uint8Array>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}
