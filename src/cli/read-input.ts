import { createReadStream } from 'node:fs';
import { addAbortSignal } from 'node:stream';
import { readUpTo } from '../base/bytes.ts';
import { MAX_CONFIG_BYTES } from '../ignition/limits.ts';

/** Reads a file, or standard input for `-`. Stops just past the size limit, which parsing reports. */
export async function readInput(path: string, signal?: AbortSignal): Promise<Buffer> {
  const stream = path === '-' ? process.stdin : createReadStream(path);
  if (signal) addAbortSignal(signal, stream);
  return readUpTo(stream, MAX_CONFIG_BYTES);
}
