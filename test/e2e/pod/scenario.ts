import { type ExpectStatic, vi } from 'vitest';
import type { ServerProcess } from '../../support/server-process.ts';
import type { ControlPlane } from './control-plane.ts';

/** Declares a test that has a control plane of its own, and runs beside others. */
export type Scenario = (
  title: string,
  body: (plane: ControlPlane, expect: ExpectStatic) => Promise<void>,
) => void;

/** For waits on pods, which a busy machine makes twenty times slower. */
export const PATIENTLY = { timeout: 400_000, interval: 750 };

export interface Seen {
  spec: string;
  /** The text of each file, by path. */
  files: Record<string, string>;
  /** What the stand-in programs say that they were given. */
  given: Record<string, unknown>;
}

/** What a node with this token gets now. */
export async function payloadFor(server: ServerProcess, token: string): Promise<Seen> {
  const { status, json, text } = await server.fetch(token);
  if (status !== 200) throw new Error(`a node got ${status}: ${text}`);
  const files = Object.fromEntries(
    json.storage.files.map(({ path, contents }: { path: string; contents: { source: string } }) => [
      path,
      decodeURIComponent(contents.source.replace('data:,', '')),
    ]),
  );
  return { spec: json.ignition.version, files, given: JSON.parse(files['/etc/stand-in.json']) };
}

/** Waits for a pool to be ready, and gives its status. */
export function ready(server: ServerProcess, name: string) {
  return untilPool(server, name, ({ state }) => state === 'ready');
}

/** An API server that is starved of CPU fails an attempt now and then, whatever the test. */
const isOwn = (failure?: object) =>
  !!failure && 'code' in failure && failure.code !== 'Unreachable';

/** Every failure so far, including those that a retry has overcome. */
export const failuresOf = (server: ServerProcess) => server.logs('render failed').filter(isOwn);

/** Waits for a pool to have a failure, and gives that. */
export async function failureOf(server: ServerProcess, name: string) {
  const { failure } = await untilPool(server, name, (pool) => isOwn(pool.failure));
  return failure as { code: string; stage: string; message: string };
}

function untilPool(
  server: ServerProcess,
  name: string,
  isAwaited: (pool: { state: string; failure?: object }) => boolean,
) {
  return vi.waitFor(async () => {
    const pool = await server.pool(name);
    if (!isAwaited(pool)) throw new Error(`pool ${name} is still ${JSON.stringify(pool)}`);
    return pool;
  }, PATIENTLY);
}
