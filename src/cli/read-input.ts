import { createReadStream } from 'node:fs';
import { addAbortSignal } from 'node:stream';
import { MAX_CONFIG_BYTES } from '../ignition/limits.ts';

/** Reads a file, or standard input for `-`. Stops just past the size limit, which parsing reports. */
export async function readInput(path: string, signal?: AbortSignal): Promise<Buffer> {
  const stream = path === '-' ? process.stdin : createReadStream(path);
  if (signal) addAbortSignal(signal, stream);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_CONFIG_BYTES) break;
  }
  return Buffer.concat(chunks, Math.min(size, MAX_CONFIG_BYTES + 1));
}
