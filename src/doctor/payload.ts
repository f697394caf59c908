import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { gunzipSync } from 'node:zlib';
import { overLimit } from '../base/size.ts';
import { checkPayload } from '../ignition/check.ts';
import { MAX_CONFIG_BYTES, mebibytes } from '../ignition/limits.ts';
import type { Spec } from '../ignition/spec.ts';
import { describeFirst, type PointerConfig } from './pointer.ts';
import { codeOf, StepFailure } from './steps.ts';

const CHECK_PROXY = 'The server sends only whole, valid payloads, so look at any proxy before it.';

/** Checks, from the headers alone, that the response is compressed as the user data expects. */
export function checkCompression({ headers }: IncomingMessage, { gzip }: PointerConfig): void {
  const isGzip =
    headers['content-type'] === 'application/gzip' || headers['content-encoding'] === 'gzip';
  if (isGzip === gzip) return;
  throw new StepFailure(
    'payload',
    isGzip
      ? 'it comes as gzip, and the user data does not say "compression": "gzip"'
      : 'the user data says "compression": "gzip", and it comes plain',
    'That setting and the path /ignition.gz go together, as "pilotlight user-data --compress" writes them.',
  );
}

/** Downloads, decompresses and validates the body of a 200 as a node does. */
export async function receivePayload(
  response: IncomingMessage,
  { gzip, hash }: PointerConfig,
): Promise<{ bytes: number; spec: Spec }> {
  const body = await readBody(response);
  const config = gzip ? decompress(body) : body;
  const [algorithm, digest] = hash?.split('-') ?? [];
  if (algorithm && createHash(algorithm).update(config).digest('hex') !== digest) {
    const fix = 'Take verification.hash out: a payload changes whenever its pool does.';
    throw new StepFailure('payload', "it does not match the user data's verification.hash", fix);
  }
  const { summary, findings } = checkPayload(config);
  if (!summary) throw new StepFailure('payload', describeFirst(findings), CHECK_PROXY);
  return { bytes: config.length, spec: summary.spec };
}

async function readBody(response: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > MAX_CONFIG_BYTES) break;
    }
  } catch (error) {
    const slow = codeOf(error) === 'ETIMEDOUT';
    const cause = `the download ${slow ? 'ran out of time' : 'broke off'} after ${size} bytes`;
    const fix = slow
      ? 'On a slow link, raise --timeout. If it stalls, look at the MTU and at any proxy.'
      : 'A node does not retry this. Look for a proxy or link that cuts connections.';
    throw new StepFailure('payload', cause, fix);
  }
  if (size <= MAX_CONFIG_BYTES) return Buffer.concat(chunks);
  const announced = Number(response.headers['content-length']);
  const cause = `it is ${announced ? '' : 'at least '}${overLimit(announced || size, MAX_CONFIG_BYTES)}`;
  throw new StepFailure('payload', cause, CHECK_PROXY);
}

function decompress(body: Buffer): Buffer {
  try {
    return gunzipSync(body, { maxOutputLength: MAX_CONFIG_BYTES });
  } catch (error) {
    const cause =
      error instanceof RangeError
        ? `it unpacks to over the limit of ${mebibytes(MAX_CONFIG_BYTES)}`
        : 'it does not unpack as gzip';
    throw new StepFailure('payload', cause, CHECK_PROXY);
  }
}
