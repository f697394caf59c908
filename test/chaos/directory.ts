import { existsSync } from 'node:fs';
import { mkdtemp, readdir, rename, writeFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { startUpstream } from '../support/upstream.ts';
import { newNodeToken } from './admin.ts';
import { ignitionFor, TEMPLATE_NAME } from './configs.ts';
import { mountDisk } from './disk.ts';
import { bootSome, tryRotation } from './faults.ts';
import { blockLog, clockAhead, clockBehind } from './host-faults.ts';
import { nodeOf } from './pools.ts';
import { startReplica } from './replica.ts';
import {
  type Edit,
  type Fault,
  type HeldRenders,
  newCredentials,
  newInventory,
  type RunContext,
  type Target,
} from './target.ts';

/** A disk fault lasts at least this long, so that the changed config's render meets it. */
const MIN_DISK_FAULT_MS = 2000;
/** A restart that has not ended after this long is taken to be waiting for the disk. */
const SLOW_RESTART_MS = 3000;

/** The entries of the state directory that the fault `state deleted` removes. */
const RECORDS = [
  ...['state.json', 'records', 'node-tokens'],
  ...['machine-token', 'inventory', 'revisions', 'check-in-key'].map((it) => `collection-${it}`),
];

/** One server whose state directory is on a disk of its own. */
export async function directoryTarget(context: RunContext): Promise<Target> {
  const { whenDone } = context;
  const pools = scratchDir(whenDone);
  const disk = await mountDisk(whenDone, (context.profile.full ? 256 : 48) * 2 ** 20);
  const state = join(disk.outside, 'state');
  const upstream = await startConfigServer(context);
  const credentials = await newCredentials(whenDone);
  const inventory = newInventory(whenDone);
  const flags = [
    '--pools',
    pools,
    '--machines',
    inventory,
    '--state-dir',
    join(disk.path, 'state'),
  ];
  const replica = await startReplica({ flags, credentials, wrapper: disk.wrapper }, context);

  /** A restart may need the disk: to store a use that is given back, or to corrupt a payload. */
  async function waitsForDisk(): Promise<boolean> {
    const { server } = replica;
    if (!replica.signalled.has(server)) return false;
    await sleep(SLOW_RESTART_MS);
    return replica.server === server;
  }

  /** While the disk takes no writes, a config changes and nodes boot. */
  const diskFault =
    (inject: () => Promise<void>, restore: () => Promise<void>): Fault =>
    async (run, random) => {
      const pool = await run.pools.add(`disk-${run.pools.all.size}`);
      await run.pools.settle(pool);
      await run.until('the disk to fail', () => inject().then(() => true));
      await run.pools.push(pool);
      let isChecked = false;
      const check = async () => {
        const status = await run.until('an answer', () => tryRotation(pool, replica));
        await Promise.all([bootSome(run, nodeOf(pool), random), sleep(MIN_DISK_FAULT_MS)]);
        isChecked = true;
        return status;
      };
      const mayEnd = run.until('the disk fault to end', () => isChecked || waitsForDisk());
      const [status] = await Promise.all([check(), mayEnd.then(restore)]);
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
    await bootSome(run, nodeOf(run.steady), random);
    return replica.server.logs('stored payload lost').length > 0;
  };

  /**
   * The restart shows that the tokens were written again. The payloads stay, because the last good
   * payload of a config that another lane has broken cannot be rendered a second time.
   */
  const deleteState: Fault = async (run, random) => {
    const node = await newNodeToken(run, run.steady);
    // Each folder is moved away whole, because the server would refill one that is being emptied.
    const trash = await run.until('a writable disk', () => mkdtemp(join(disk.outside, 'trash-')));
    for (const name of RECORDS.filter((one) => existsSync(join(state, one)))) {
      const remove = () => rename(join(state, name), join(trash, name));
      await run.until(`${name} to be deleted`, () => remove().then(() => true));
    }
    const files = await readdir(trash, { recursive: true });
    await bootSome(run, node, random);
    await run.until('the state', () => files.every((file) => existsSync(join(state, file))));
    await replica.stop('SIGTERM');
    const noticed = replica.server.logs('deleted state written again').length > 0;
    await replica.start();
    await Promise.all(
      [node, nodeOf(run.steady), random.pick(run.machines)].map((one) =>
        bootSome(run, one, random),
      ),
    );
    return noticed;
  };

  return {
    store: 'Directory',
    description: 'one server, merges and url renders',
    replicas: [replica],
    credentials,
    inventory,
    teams: [],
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
      // A refresh during the run would count as a duplicate render.
      const remote = edit.remote && { url: upstream.offer(edit), refreshEvery: '24h' };
      const settings = { ...edit.settings, ...remote };
      writeFiles(join(pools, edit.pool), {
        ...(Object.keys(settings).length > 0 && { 'pool.yaml': stringify(settings) }),
        ...(!edit.remote && { 'motd.ign': ignitionFor(edit) }),
        ...(edit.template && { [TEMPLATE_NAME]: edit.template }),
      });
    },
    token: (pool) => replica.server.token(pool),
    async leaks({ payloads, blobs }) {
      const beyond = async (folder: string, allowed: number) =>
        (await readdir(join(state, folder))).slice(allowed).map((name) => `${folder}/${name}`);
      const allowed = { '.drafts': 0, '.lock': 1, payloads, blobs };
      const found = Object.entries(allowed).map(([folder, count]) => beyond(folder, count));
      return (await Promise.all(found)).flat();
    },
    async addLeaks() {
      await writeFile(join(state, '.drafts/stray'), '');
      return ['.drafts/stray'];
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
