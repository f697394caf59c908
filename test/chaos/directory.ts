import { existsSync } from 'node:fs';
import { readdir, rm, writeFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { startUpstream } from '../support/upstream.ts';
import { ignitionFor } from './configs.ts';
import { mountDisk } from './disk.ts';
import { bootSome, tryRotation } from './faults.ts';
import { blockLog, clockAhead, clockBehind, withNodeToken } from './host-faults.ts';
import { startReplica } from './replica.ts';
import {
  type Edit,
  type Fault,
  type HeldRenders,
  newCredentials,
  type RunContext,
  type Target,
} from './target.ts';

/** One server whose state directory is on a disk of its own. */
export async function directoryTarget(context: RunContext): Promise<Target & { state: string }> {
  const { whenDone } = context;
  const pools = scratchDir(whenDone);
  const disk = await mountDisk(whenDone);
  const state = join(disk.outside, 'state');
  const upstream = await startConfigServer(context);
  const credentials = await newCredentials(whenDone);
  const flags = ['--pools', pools, '--state-dir', join(disk.path, 'state')];
  const replica = await startReplica({ flags, credentials, wrapper: disk.wrapper }, context);

  /** While the disk takes no writes, a config changes and nodes boot. */
  const diskFault =
    (inject: () => Promise<void>, restore: () => Promise<void>): Fault =>
    async (run, random) => {
      const pool = await run.pools.add(`disk-${run.pools.all.size}`);
      await run.pools.settle(pool);
      await run.until('the disk to fail', () => inject().then(() => true));
      await run.pools.push(pool);
      const status = await run.until('an answer', () => tryRotation(pool, replica));
      await Promise.all([bootSome(run, pool, random), sleep(2000)]);
      await restore();
      await run.pools.settle(pool);
      return status === 503;
    };

  /** Only a new process reads a stored payload, so this fault includes a restart. */
  const corruptPayload: Fault = async (run, random) => {
    await run.pools.settle(run.steady);
    const { digest } = (await replica.server.pool(run.steady.name)).payload;
    await replica.stop('SIGTERM');
    const overwrite = () => writeFile(join(state, 'payloads', digest), 'rot', { flag: 'r+' });
    await run.until('a writable disk', () => overwrite().then(() => true));
    run.corrupted.push({ digest, at: Date.now() });
    await replica.start();
    await bootSome(run, run.steady, random);
    return replica.server.logs('stored payload lost').length > 0;
  };

  /**
   * The restart shows that the tokens were written again. The payloads stay, because the last good
   * payload of a config that another lane has broken cannot be rendered a second time.
   */
  const deleteState: Fault = async (run, random) => {
    const pool = await withNodeToken(run, run.steady, {});
    const files = (await readdir(state, { recursive: true })).filter(
      (file) => file.endsWith('.json') && !file.startsWith('.'),
    );
    for (const name of ['state.json', 'records', 'node-tokens']) {
      const remove = () => rm(join(state, name), { recursive: true, force: true });
      await run.until(`${name} to be deleted`, () => remove().then(() => true));
    }
    await bootSome(run, pool, random);
    await run.until('the state', () => files.every((file) => existsSync(join(state, file))));
    await replica.stop('SIGTERM');
    const noticed = replica.server.logs('deleted state written again').length > 0;
    await replica.start();
    await Promise.all([bootSome(run, pool, random), bootSome(run, run.steady, random)]);
    return noticed;
  };

  return {
    title: 'Directory: one server, merges and url renders',
    state,
    replicas: [replica],
    credentials,
    heldRenders: upstream.held,
    lanes: {
      disk: {
        'disk full': diskFault(disk.fill, disk.free),
        'state read-only': diskFault(
          () => disk.remount('ro'),
          () => disk.remount('rw'),
        ),
      },
      processes: {
        'stored payload corrupted': corruptPayload,
        'clock ahead': clockAhead,
        'clock set back': clockBehind,
        'log blocked': blockLog,
        'state deleted': deleteState,
      },
    },
    async write(edit) {
      const file = edit.remote
        ? { [`${edit.pool}/pool.yaml`]: `url: ${upstream.offer(edit)}\n` }
        : { [`${edit.pool}/motd.ign`]: ignitionFor(edit) };
      writeFiles(pools, file);
    },
    token: (pool) => replica.server.token(pool),
    async leaks(goodConfigs) {
      const beyond = async (folder: string, allowed: number) =>
        (await readdir(join(state, folder))).slice(allowed).map((name) => `${folder}/${name}`);
      const found = [beyond('.drafts', 0), beyond('.lock', 1), beyond('payloads', goodConfigs)];
      return (await Promise.all(found)).flat();
    },
  };
}

/** Stands in for a machine-config-server, with a URL for each edit. */
async function startConfigServer({ whenDone }: RunContext) {
  const edits: Edit[] = [];
  const holding = new Map<ServerResponse, Edit>();
  const { url } = await startUpstream(
    (request, response) => {
      const edit = edits[Number(request.url?.slice(1))];
      if (!edit.held) return void response.end(ignitionFor(edit));
      holding.set(response, edit);
      response.on('close', () => holding.delete(response));
    },
    { whenDone },
  );

  const held: HeldRenders = {
    any: async () => holding.size > 0,
    async kill() {
      for (const [response, edit] of holding) {
        const body = ignitionFor(edit);
        response.writeHead(200, { 'content-length': body.length });
        response.write(body.slice(0, body.length / 2), () => response.destroy());
      }
      const killed = holding.size > 0;
      holding.clear();
      return killed;
    },
    async release() {
      for (const [response, edit] of holding) response.end(ignitionFor(edit));
      holding.clear();
    },
  };
  return { held, offer: (edit: Edit) => `${url}/${edits.push(edit) - 1}` };
}
