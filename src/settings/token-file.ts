import { readFile } from 'node:fs/promises';
import { PilotlightError } from '../base/errors.ts';
import { causeOf } from '../base/system-errors.ts';

/** Reads the credential in a file, without the whitespace around it. */
export async function readTokenFile(file: string): Promise<string> {
  const content = await readFile(file, 'utf8').catch((cause: unknown) => {
    const message = `the admin token file ${file} cannot be read: ${causeOf(cause)}`;
    throw new PilotlightError('Unavailable', message, { cause });
  });
  const token = content.trim();
  if (/^[!-~]+$/.test(token)) return token;
  const why = token ? 'must hold one line of ASCII with no spaces' : 'is empty';
  throw new PilotlightError('Unavailable', `the admin token file ${file} ${why}`);
}
