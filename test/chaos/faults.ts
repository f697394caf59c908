// The faults that both stores have.
import { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import { open } from '../support/http.ts';
import type { Identity } from './entitlement.ts';
import { spendSingleUses } from './limited-tokens.ts';
import { nodeOf, type Pool } from './pools.ts';
import type { Random } from './random.ts';
import { countRenderTimeouts } from './renders.ts';
import type { Replica } from './replica.ts';
import type { Run } from './run.ts';
import type { Fault, HeldRenders, Lanes, Target } from './target.ts';

/** A stalled download stays so for this long after its server has stopped taking nodes. */
const STALL_IN_SHUTDOWN_MS = 1000;

export function commonLanes({ heldRenders }: Target): Lanes {
  return {
    processes: {
      SIGTERM: restart('SIGTERM'),
      'kill -9': restart('SIGKILL'),
      // A replica that is killed cannot give a use back, so this never overlaps a restart.
      'single uses spent': spendSingleUses,
    },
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

/**
 * Stops a replica, more often the leader than not, while a node is in mid-download from it. A kill
 * has taken effect only if it cut that download.
 */
function restart(signal: 'SIGTERM' | 'SIGKILL'): Fault {
  return async (run, random) => {
    const { replicas } = run.target;
    const [anyOne, wantsLeader] = [random.pick(replicas), random.below(3) > 0];
    const leads = await Promise.all(replicas.map((it) => it.server.metric('ign_server_leader')));
    const replica = (wantsLeader && replicas[leads.indexOf(1)]) || anyOne;

    const { link, done } = await run.nodes.bootStalling(nodeOf(run.large), replica);
    let ended = false;
    void done.then(() => (ended = true));
    await run.until('a download to stall', () => link.stalled || ended);
    const { server } = replica;
    async function resumeLate() {
      const isStopping = () => !server.child.running || server.logs('shutting down').length > 0;
      await run.until('a replica to take the signal', isStopping);
      const { shutdownDelayMs } = run.context.profile;
      if (server.child.running) await sleep(shutdownDelayMs + STALL_IN_SHUTDOWN_MS);
      link.resume();
    }
    await Promise.all([replica.stop(signal), resumeLate()]);
    await replica.start();
    return link.stalled && (signal === 'SIGTERM' || (await done) === 'unconfigured');
  };
}

const changeConfig: Fault = async (run, random) => {
  const pool = random.pick(run.edited);
  await run.pools.push(pool);
  await run.pools.settle(pool);
  return true;
};

const breakConfig: Fault = async (run, random) => {
  const pool = random.pick(run.edited);
  const replica = random.pick(run.target.replicas);
  await run.pools.push(pool, { broken: true });
  await run.until(`${pool.name} to fail`, async () => {
    const { code, stage } = (await replica.server.pool(pool.name)).failure;
    return stage !== 'store' && /^(Invalid|StepFailed)/.test(code);
  });
  await bootSome(run, nodeOf(pool), random);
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

/** Nodes use the new token at once, possibly before the other replica has seen it. */
const rotateToken: Fault = async (run, random) => {
  const pool = random.pick([...run.edited, ...Object.values(run.withMachines)]);
  const replica = random.pick(run.target.replicas);
  await run.until('a rotation', async () => (await tryRotation(pool, replica)) < 300);
  await bootSome(run, nodeOf(pool), random);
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

const addPool: Fault = async (run, random) => {
  const pool = await run.pools.add(`added-${run.pools.all.size}`);
  await Promise.all([bootSome(run, nodeOf(pool), random), run.pools.settle(pool)]);
  return true;
};

/** In the full run, a hang has taken effect only if a render ran into its deadline. */
function hangRender(held: HeldRenders): Fault {
  return async (run, random) => {
    const { full, hangMs } = run.context.profile;
    const before = countRenderTimeouts(run.target);
    await duringRender(run, random, held, () => sleep(hangMs, true));
    return !full || countRenderTimeouts(run.target) > before;
  };
}

function killRender(held: HeldRenders): Fault {
  return (run, random) => duringRender(run, random, held, () => held.kill().catch(() => false));
}

/** Makes nodes wait for a new pool's first render, and calls `inject` halfway through it. */
async function duringRender(
  run: Run,
  random: Random,
  held: HeldRenders,
  inject: () => Promise<boolean>,
): Promise<boolean> {
  const pool = await run.pools.add(`held-${run.pools.all.size}`, { remote: true, held: true });
  const booted = bootSome(run, nodeOf(pool), random);
  await run.until('a render to be halfway', () => held.any());
  const tookEffect = await inject();

  let settled = false;
  const settling = run.pools.settle(pool).finally(() => (settled = true));
  const releasing = run.until('a render to end', () => settled || held.release().then(() => false));
  await Promise.all([settling, releasing, booted]);
  return tookEffect;
}

/** Boots several nodes with one token. Every other one is a real client. */
export async function bootSome(run: Run, identity: Identity, random: Random): Promise<void> {
  const boots = Array.from({ length: run.context.profile.full ? 10 : 2 }, (_, at) =>
    run.nodes.boot(identity, { client: at % 2 ? 'light' : 'real', gzip: random.below(3) === 0 }),
  );
  await Promise.all(boots);
}

/** Boots one node for each identity. The first is a real client, except in the short run. */
export async function bootEach(run: Run, identities: Identity[]): Promise<void> {
  const boots = identities.map((identity, at) =>
    run.nodes.boot(identity, { client: at === 0 && run.context.profile.full ? 'real' : 'light' }),
  );
  await Promise.all(boots);
}
