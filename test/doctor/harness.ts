import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { expect, onTestFinished } from 'vitest';
import { diagnose } from '../../src/doctor/diagnose.ts';
import { StepFailure } from '../../src/doctor/steps.ts';
import type { Spec } from '../../src/ignition/spec.ts';
import { userData, type UserDataOptions } from '../../src/ignition/user-data.ts';

/** Every token and password in these tests holds this, or is given to `lines` as `secret`. */
export const SECRET = 's3cr3t';
/** A label of 64 characters cannot be put in a DNS query, so it fails without one. */
export const UNRESOLVABLE = `${'x'.repeat(64)}.test`;
/** For a wait that is meant to run out. The steps before it are on loopback. */
export const SHORT = { timeoutMs: 3000 };

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- tests damage it at will
export function pointerTo(url: string, options: Partial<UserDataOptions> = {}): any {
  return userData({ url, token: SECRET, ...options });
}

/** One line for each step, such as `ok TCP: …`. A failure ends with its fix. */
export async function lines(
  given: string | object,
  { spec = '3.6.0' as Spec, timeoutMs = 60_000, secret = SECRET } = {},
) {
  const bytes = Buffer.from(typeof given === 'string' ? given : JSON.stringify(given));
  const found: string[] = [];
  try {
    for await (const { result, step, text } of diagnose(bytes, { spec, timeoutMs })) {
      found.push(`${result} ${step}: ${text}`);
    }
  } catch (error) {
    if (!(error instanceof StepFailure)) throw error;
    found.push(`FAIL ${error.step}: ${error.message} Fix: ${error.fix}`);
  }
  expect(found.join('\n')).not.toContain(secret);
  return found;
}

export async function lastLine(...args: Parameters<typeof lines>) {
  return (await lines(...args)).at(-1);
}

/** A TCP server on loopback until the test ends. Gives `host:port`. */
export async function startRaw(handle: (socket: Socket) => void) {
  const sockets: Socket[] = [];
  const server = createServer((socket) => {
    sockets.push(socket.on('error', () => {}));
    handle(socket);
  });
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}
