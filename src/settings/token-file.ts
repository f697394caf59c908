import { readFile } from 'node:fs/promises';
import { PilotlightError } from '../base/errors.ts';

/** The one credential in a file, without the space or newline around it. */
export async function readTokenFile(file: string): Promise<string> {
  const content = await readFile(file, 'utf8').catch((cause: unknown) => {
    const { code = 'unknown error' } = cause as NodeJS.ErrnoException;
    const why = code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`;
    throw new PilotlightError('Unavailable', `the admin token file ${file} ${why}`, { cause });
  });
  const token = content.trim();
  if (/^[!-~]+$/.test(token)) return token;
  const why = token ? 'must hold one line of ASCII with no spaces' : 'is empty';
  throw new PilotlightError('Unavailable', `the admin token file ${file} ${why}`);
}
