import { join } from 'node:path';
import { expect, it } from 'vitest';
import { run } from '../support/child.ts';
import { scratchDir } from '../support/scratch.ts';
import { exportRelease } from './release.ts';

it('says what to do in a clone that lacks the commit of the release', async () => {
  const clone = scratchDir();
  await run(['git', 'init', clone]);
  await expect(exportRelease(clone, join(clone, 'source.tar'))).rejects.toThrow(
    /commit 1e103d8.*git fetch --unshallow/,
  );
});
