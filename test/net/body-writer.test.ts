import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { BodyWriter } from '../../src/net/body-writer.ts';

const SLICE = 128 * 1024;

it.each([[[1]], [[0, 5, 0]], [[SLICE, SLICE]], [[SLICE - 1, 2, 0, 3 * SLICE, 7]]])(
  'sends chunks of %j bytes whole, in as few slices as one chunk would take',
  async (lengths) => {
    const chunks = lengths.map((length) => randomBytes(length));
    const body = Buffer.concat(chunks);
    const calls = { slices: 0, completions: 0 };
    const progress = { onSlice: () => calls.slices++, onComplete: () => calls.completions++ };
    const server = createServer((_, response) => {
      response.writeHead(200, { 'content-length': body.length, connection: 'close' });
      new BodyWriter().send(response, chunks, progress);
    });
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');

    const response = await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
    expect(body.equals(Buffer.from(await response.arrayBuffer()))).toBe(true);
    // Progress is also reported once before the first slice.
    const slices = 1 + Math.ceil(body.length / SLICE);
    await expect.poll(() => calls).toEqual({ slices, completions: 1 });
  },
);
