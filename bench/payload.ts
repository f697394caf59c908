import { createHash } from 'node:crypto';
import { composePayload } from '../src/ignition/compose.ts';
import { configWith } from '../test/support/configs.ts';

const FILES = 40;
const LINES_PER_FILE = 139;
/** Fewer distinct lines compress better. */
const DISTINCT_LINES = 49;

/**
 * Resembles an OpenShift worker's payload: 472 KB, or 94 KB gzipped. Its bytes depend on `name`.
 */
export function workerPayload(name = 'worker'): Buffer {
  const line = (file: number, index: number) =>
    createHash('sha256')
      .update(`${name} ${file} ${index % DISTINCT_LINES}`)
      .digest('hex')
      .slice(0, 62);
  const files = Array.from({ length: FILES }, (_, file) => [
    `/etc/bench/file-${file}`,
    Array.from({ length: LINES_PER_FILE }, (_, index) => `${line(file, index)}\n`).join(''),
  ]);
  return payloadOf(Object.fromEntries(files));
}

/** Builds a config in the form that Pilotlight serves, so it is also the expected response. */
export function payloadOf(files: Record<string, string>): Buffer {
  const { payload } = composePayload([{ name: 'a.ign', bytes: Buffer.from(configWith(files)) }]);
  if (!payload) throw new Error('the generated config is not valid');
  return Buffer.from(payload);
}
