import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { canMountDisk, mountDisk } from '../chaos/disk.ts';
import type { Wrapper } from '../support/child.ts';
import { call } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { ServerProcess } from '../support/server-process.ts';
import { newSite } from '../support/site.ts';

/** Starts `serve --welcome > path 2>&1`, and waits until it answers. */
async function serveInto(path: string) {
  const port = await freePort();
  const wrapper: Wrapper = (command) => ['sh', '-c', 'exec "$@" >"$0" 2>&1', path, ...command];
  const args = ['--pools', 'pools', '--welcome', '--no-tls', '--addr', `127.0.0.1:${port}`];
  const server = new ServerProcess(args, { cwd: newSite().dir, wrapper });
  onTestFinished(() => server.child.kill());
  const status = async (route: string) => (await call(`http://127.0.0.1:${port}${route}`)).status;
  await expect.poll(() => status('/readyz')).toBe(200);
  return { server, status };
}

test('a server whose log cannot be written answers, and stops on SIGTERM', async () => {
  const { server, status } = await serveInto('/dev/full');
  for (let i = 0; i < 3; i++) expect(await status('/ignition')).toBe(401);
  expect(await server.stop()).toBe(0);
});

test('a server whose log pipe is not read answers, and stops on SIGTERM', async () => {
  const path = join(newSite().dir, 'pipe');
  execFileSync('mkfifo', [path]);
  const pipe = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  onTestFinished(() => closeSync(pipe));
  expect(() => {
    for (;;) writeSync(pipe, Buffer.alloc(4096));
  }).toThrow('EAGAIN');
  const { server, status } = await serveInto(path);
  expect(await status('/ignition')).toBe(401);
  expect(await server.stop()).toBe(0);
});

test.runIf(await canMountDisk())('the log goes on once its disk has room again', async () => {
  const disk = await mountDisk(onTestFinished);
  await disk.fill();
  const path = `${disk.outside}/log`;
  const { status } = await serveInto(path);
  expect(await status('/ignition')).toBe(401);
  await disk.free();
  await expect.poll(() => readFileSync(path, 'utf8')).toMatch(/"listening"[^]*"request"/);
});
