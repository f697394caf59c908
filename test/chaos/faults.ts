// The faults that both stores have.
import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import { open } from '../support/http.ts';
import type { Dice } from './dice.ts';
import type { Pool } from './pools.ts';
import type { Replica } from './replica.ts';
import type { Run } from './run.ts';
import type { Fault, HeldRenders, Lanes, Target } from './target.ts';

export function commonLanes({ heldRenders }: Target): Lanes {
  return {
    processes: { SIGTERM: restart('SIGTERM'), 'kill -9': restart('SIGKILL') },
    configs: { 'config changed': changeConfig, 'config broken': breakConfig },
    credentials: {
      'token rotated': rotateToken,
      'certificate swapped': swapCertificate,
      'pool added': addPool,
    },
    ...(heldRenders && {
      renders: { 'render hung': hangRender(heldRenders), 'render killed': killRender(heldRenders) },
    }),
  };
}

/** Stops a replica, more often the leader than not, while a node is in mid-download from it. */
export function restart(signal: 'SIGTERM' | 'SIGKILL'): Fault {
  return async (run, dice) => {
    const { replicas } = run.target;
    const [anyOne, wantsLeader] = [dice.pick(replicas), dice.below(3) > 0];
    const leads = await Promise.all(replicas.map((it) => it.server.metric('ign_server_leader')));
    const replica = (wantsLeader && replicas[leads.indexOf(1)]) || anyOne;

    const { link, done } = await run.nodes.bootStalling(run.large, replica);
    let ended = false;
    void done.then(() => (ended = true));
    await run.until('a download to stall', () => link.stalled || ended);
    await Promise.all([replica.stop(signal), sleep(1000).then(() => link.resume())]);
    await replica.start();
    return link.stalled;
  };
}

const changeConfig: Fault = async (run, dice) => {
  const pool = dice.pick(run.edited);
  await run.pools.push(pool);
  await run.pools.settle(pool);
  return true;
};

const breakConfig: Fault = async (run, dice) => {
  const pool = dice.pick(run.edited);
  const replica = dice.pick(run.target.replicas);
  await run.pools.push(pool, { broken: true });
  await run.until(`${pool.name} to fail`, async () => {
    const { code, stage } = (await replica.server.pool(pool.name)).failure;
    return stage !== 'store' && /^(Invalid|StepFailed)/.test(code);
  });
  await bootSome(run, pool, dice);
  await run.pools.push(pool);
  await run.pools.settle(pool);
  return true;
};

/** Resolves to the status of the answer. */
export async function tryRotation(pool: Pool, replica: Replica): Promise<number> {
  const { status, json } = await replica.server.api(`POST /pools/${pool.name}/tokens/rotate`, {});
  if (json?.token) pool.tokens.push(json.token);
  return status;
}

/** Nodes use the new token at once, before the other replica need have heard of it. */
const rotateToken: Fault = async (run, dice) => {
  const [pool, replica] = [dice.pick(run.edited), dice.pick(run.target.replicas)];
  await run.until('a rotation', async () => (await tryRotation(pool, replica)) < 300);
  await bootSome(run, { ...pool, tokens: pool.tokens.slice(-1) }, dice);
  return true;
};

const swapCertificate: Fault = async (run) => {
  const { credentials, replicas } = run.target;
  const { raw } = new X509Certificate(await credentials.renew());
  for (const replica of replicas) {
    await run.until('the new certificate', async () => {
      const response = await open(`${replica.server.urls.nodes}/healthz`, { ca: credentials.ca });
      return raw.equals((response.resume().socket as TLSSocket).getPeerCertificate().raw);
    });
  }
  return true;
};

const addPool: Fault = async (run, dice) => {
  const pool = await run.pools.add(`added-${run.pools.all.size}`);
  await Promise.all([bootSome(run, pool, dice), run.pools.settle(pool)]);
  return true;
};

function hangRender(held: HeldRenders): Fault {
  return (run, dice) =>
    duringRender(run, dice, held, () => sleep(run.setting.profile.hangMs, true));
}

function killRender(held: HeldRenders): Fault {
  return (run, dice) => duringRender(run, dice, held, () => held.kill().catch(() => false));
}

/** Has nodes wait for the first render of a new pool, and calls `strike` when that is halfway. */
async function duringRender(
  run: Run,
  dice: Dice,
  held: HeldRenders,
  strike: () => Promise<boolean>,
): Promise<boolean> {
  const pool = await run.pools.add(`held-${run.pools.all.size}`, { remote: true, held: true });
  const booted = bootSome(run, pool, dice);
  await run.until('a render to be halfway', () => held.any());
  const bit = await strike();

  let settled = false;
  const settling = run.pools.settle(pool).finally(() => (settled = true));
  const lettingGo = run.until('a render to end', () => settled || held.letGo().then(() => false));
  await Promise.all([settling, lettingGo, booted]);
  return bit;
}

export async function bootSome(run: Run, pool: Pool, dice: Dice): Promise<void> {
  const length = run.setting.profile.full ? 10 : 2;
  await Promise.all(Array.from({ length }, () => run.nodes.boot(pool, dice)));
}
