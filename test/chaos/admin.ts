// What an operator does and sees. Faults make calls fail, so each is repeated until it succeeds.
import { filesIn } from '../support/configs.ts';
import { describeNode, type Identity } from './entitlement.ts';
import { nodeOf, type Pool } from './pools.ts';
import type { Run } from './run.ts';

/** Calls the admin API on one replica after the other, and resolves to the first good answer. */
export function callAdmin(run: Run, route: string, body?: object) {
  const { replicas } = run.target;
  return run.until(route, async () => {
    const { server } = replicas[run.adminCalls++ % replicas.length];
    const { status, json, text } = await server.api(route, body);
    if (status >= 300) throw new Error(`${status} ${text}`);
    return json;
  });
}

export interface TokenOptions {
  ttlSeconds?: number;
  maxUses?: number;
  hostname?: string;
  config?: string;
  candidate?: boolean;
}

export async function newNodeToken(run: Run, pool: Pool, options: TokenOptions = {}) {
  const { token } = await callAdmin(run, `POST /pools/${pool.name}/tokens`, options);
  return { ...nodeOf(pool, token), hostname: options.hostname };
}

/** Waits until the files that each replica gives to a token pass `check`. */
export async function untilServed(
  run: Run,
  identity: Identity,
  check: (files: Record<string, string>) => boolean,
): Promise<void> {
  for (const replica of run.target.replicas) {
    await run.until(`a change to reach ${describeNode(identity)}`, async () => {
      const { status, bytes, text } = await replica.server.fetch(identity.token);
      if (status !== 200) throw new Error(`${status} ${text}`);
      return check(filesIn(bytes));
    });
  }
}

/** Waits until each replica tells the holder of a token to wait, for this reason. */
export async function untilWaiting(run: Run, token: string, reason: string): Promise<void> {
  for (const replica of run.target.replicas) {
    await run.until(`the reason ${reason}`, async () => {
      const { headers } = await replica.server.fetch(token);
      return headers['pilotlight-reason'] === reason;
    });
  }
}
