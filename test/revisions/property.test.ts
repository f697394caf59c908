import { setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { describe, it } from 'vitest';
import { PayloadCache } from '../../src/delivery/cache.ts';
import { PayloadResolver } from '../../src/delivery/resolver.ts';
import { parseInventory } from '../../src/machines/inventory/parse.ts';
import { MachineService } from '../../src/machines/service.ts';
import { NodeHistory } from '../../src/nodes/history.ts';
import type { Pool } from '../../src/pools/pool.ts';
import { publishModeOf } from '../../src/pools/publish-mode.ts';
import { readPayload } from '../../src/pools/read-payload.ts';
import { PayloadGc } from '../../src/render/payload-gc.ts';
import { RenderPlanner } from '../../src/render/planner.ts';
import { poolState } from '../../src/render/pool-state.ts';
import { mergeRenderer } from '../../src/renderers/merge.ts';
import { urlRenderer } from '../../src/renderers/url.ts';
import { RevisionController } from '../../src/revisions/controller.ts';
import type { RevisionRecord } from '../../src/revisions/record.ts';
import * as rules from '../../src/revisions/rules.ts';
import { RevisionService } from '../../src/revisions/service.ts';
import { Leader } from '../../src/server/leader.ts';
import { DirectoryStore } from '../../src/stores/directory/store.ts';
import { TokenService } from '../../src/tokens/service.ts';
import { Random } from '../chaos/random.ts';
import { HOUR_MS } from '../support/clock.ts';
import { filesIn, saying } from '../support/configs.ts';
import { engine } from '../support/engine.ts';
import { captureLog } from '../support/log.ts';
import { templateOf } from '../support/machines.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';

const SEEDS = process.env.REVISION_SEEDS?.split(',').map(Number) ?? [1, 2];
const STEPS = 60;
const KEEP = 4;
const MACHINES = ['w-1', 'w-2', 'w-3'];
const INVENTORY = `name,pool\n${MACHINES.map((name) => `${name},worker\n`).join('')}`;

/** The parts of a server on a real directory store. Its leader is started and stopped apart. */
async function openServer(dir: string, { knowsRevisions = true } = {}) {
  const { log } = captureLog();
  const stop = new AbortController();
  const { signal } = stop;
  setMaxListeners(0, signal);
  const store = new DirectoryStore({
    poolsDir: join(dir, 'pools'),
    stateDir: join(dir, 'state'),
    log,
  });
  await store.open(signal);
  const { index } = store;
  const tokens = new TokenService(store, () => {});
  const followFile = async function* () {
    yield parseInventory('machines.csv', Buffer.from(INVENTORY));
  };
  const machines = await MachineService.open({ store, tokens, engine, log, followFile }, signal);
  const planner = new RenderPlanner(
    index,
    { merge: mergeRenderer(engine), url: urlRenderer() },
    signal,
  );
  const inputKey = (pool: Pool) => planner.planFor(pool)?.key;
  const options = { store, inputKey, history: new NodeHistory(index), keep: KEEP };
  const revisions = await RevisionService.open(options);
  machines.blobKeepers.push(() => revisions.blobsToKeep());
  const resolver = new PayloadResolver(
    {
      ...{ store, tokens, templates: machines.templates, holdMs: 0, refusalIsFinal: false },
      cache: new PayloadCache({
        store: { index, payloads: { read: (digest) => readPayload(store, digest) } },
        engine,
        maxBytes: 1 << 20,
        onPayloadLost: async () => {},
      }),
      select: (binding) => revisions.select(binding),
      onWaiting() {},
    },
    signal,
  );
  const renders = { count: 0 };
  const term = new AbortController();
  const leading = new Leader({
    ...{ store, planner, engine, log, tokens, machines, timeoutMs: 100_000, concurrency: 4 },
    onAttempt: () => renders.count++,
    leadRevisions: knowsRevisions
      ? (one) => new RevisionController({ ...options, revisions, log }, one)
      : undefined,
  }).run(AbortSignal.any([signal, term.signal]));
  const running = machines.run(signal);
  const pool = () => index.pool('worker') as Pool;

  return {
    ...{ store, tokens, machines, revisions, renders, pool, inputKey },
    isSettled: () =>
      poolState(pool(), planner.planFor(pool()), revisions.settledRender(pool())) === 'ready' &&
      revisions.status(pool()).revision === revisions.recordOf(pool())?.serving &&
      index.machines.all().length > 0,
    servesInputs: () => poolState(pool(), planner.planFor(pool())) === 'ready',
    stopLeading: () => (term.abort(), leading),

    /** Gives the revision's number and its words, such as `3 p1 t2`. */
    async fetch(credential: string) {
      const decision = await resolver.resolve({
        ...{ credential, spec: 'any', gzip: false, hold: false, wantsBody: true },
        ...{ client: { address: '', userAgent: '', host: '' }, reserve: () => true },
        ...{ gone: () => false, onHeld() {} },
      });
      if (decision.outcome !== 'served') throw new Error(`not served: ${decision.reason}`);
      const files = filesIn(Buffer.concat(decision.chunks));
      return {
        number: decision.served.revision,
        words: `${files['/etc/word']} ${files['/etc/own']}`,
      };
    },

    /** Removes at once all that garbage collection would remove in time. */
    async collect() {
      const needed = () => new Set(machines.blobKeepers.flatMap((keeper) => keeper() as string[]));
      const blobs = { stored: store.blobs, needed };
      for (const gc of [new PayloadGc(store, log), new PayloadGc(store, log, blobs)]) {
        for (const now of [0, HOUR_MS]) await gc.sweep(now);
      }
    },

    async close() {
      stop.abort();
      await Promise.all([leading, running]);
      await store.close();
    },
  };
}

/** What the docs promise, in terms of the words that each revision says. */
class Model {
  mode = 'manual';
  input = 'p0 t0';
  serving = this.input;
  pin: { withdrawn?: string } | undefined;
  readonly canaries = new Set<string>();

  get candidate() {
    return [this.serving, this.pin?.withdrawn].includes(this.input) ? undefined : this.input;
  }

  /** Returns what each machine is entitled to, after the pool has followed its inputs if it may. */
  settle() {
    if (this.mode === 'auto' && !this.pin) this.serving = this.input;
    if (!this.candidate) this.canaries.clear();
    return MACHINES.map((name) => (this.canaries.has(name) ? this.input : this.serving));
  }
}

describe('a random history of a pool', () => {
  // Most of the time goes into waiting for edits to settle, so the seeds run side by side.
  it.concurrent.for(SEEDS)(
    'gives each node one whole revision that it is entitled to (seed %i)',
    async (seed, { expect, onTestFinished }) => {
      const random = new Random(seed, 'revisions');
      const dir = scratchDir(onTestFinished);
      const model = new Model();
      const writeInputs = () => {
        const [payload, template] = model.input.split(' ');
        writeFiles(join(dir, 'pools', 'worker'), {
          'pool.yaml': `publish: ${model.mode}\n`,
          'a.ign': saying(payload),
          'own.bu.tpl': templateOf(template),
        });
      };
      writeInputs();
      let server = await openServer(dir);
      onTestFinished(() => server.close());
      await expect.poll(() => server.isSettled()).toBe(true);
      const credentials: string[] = [];
      for (const name of MACHINES)
        credentials.push((await server.tokens.machines.create(name, {})).token);

      const restart = async () => {
        await server.close();
        server = await openServer(dir);
      };
      /** One command in three is stored while nobody leads, as if the server were killed just then. */
      const command = async (rule: (record: RevisionRecord) => RevisionRecord) => {
        const crashes = random.below(3) === 0;
        if (crashes) await server.stopLeading();
        const after = await server.revisions.update(server.pool(), rule);
        if (crashes) await restart();
        return after;
      };
      const changeInputs = async () => {
        const before = server.pool().source;
        writeInputs();
        await expect.poll(() => server.pool().source !== before, { interval: 5 }).toBe(true);
      };
      const wordsByNumber = new Map([[1, model.input]]);
      const actions: Record<string, () => Promise<unknown>> = {
        async edit() {
          const before = model.input;
          model.input = `p${random.below(3)} t${random.below(3)}`;
          if (model.input !== before) await changeInputs();
        },
        async changeMode() {
          model.mode = model.mode === 'auto' ? 'manual' : 'auto';
          await changeInputs();
        },
        async try() {
          const id = random.pick(MACHINES);
          const rule = (record: RevisionRecord) =>
            rules.tryCandidate(record, [{ kind: 'machine', id, since: 0 }]);
          if (!model.candidate)
            return expect(server.revisions.update(server.pool(), rule)).rejects.toThrow(
              'no candidate',
            );
          model.canaries.add(id);
          await command(rule);
        },
        async promote() {
          if (!model.candidate)
            return expect(server.revisions.update(server.pool(), rules.promote)).rejects.toThrow(
              'no candidate',
            );
          [model.serving, model.pin] = [model.input, undefined];
          await command(rules.promote);
        },
        async rollBack() {
          const { number } = random.pick(server.revisions.requireRecord(server.pool()).revisions);
          const target = wordsByNumber.get(number) as string;
          model.pin = [model.serving, target].includes(model.input)
            ? { withdrawn: model.input }
            : { ...model.pin };
          model.serving = target;
          await command((record) => rules.rollBack(record, number));
        },
        async unpin() {
          model.pin = undefined;
          await command((record) => rules.unpin(record, publishModeOf(server.pool())));
        },
        async restart() {
          await restart();
          await expect.poll(() => server.isSettled(), { interval: 5 }).toBe(true);
          expect(server.renders.count).toBe(0);
        },
        /** A server without revisions publishes an edit to all, and collects the other payloads. */
        async editUnderOlderServer() {
          if (!server.revisions.stored(server.pool())) return;
          await server.close();
          model.input = `p${random.below(3)} t${random.below(3)}`;
          writeInputs();
          server = await openServer(dir, { knowsRevisions: false });
          await expect.poll(() => server.servesInputs(), { interval: 5 }).toBe(true);
          await server.collect();
          await restart();
          const recordedKey = () => {
            const { latest, revisions } = server.revisions.requireRecord(server.pool());
            return revisions.find(({ number }) => number === latest)?.render.key;
          };
          await expect
            .poll(() => server.isSettled() && recordedKey() === server.inputKey(server.pool()))
            .toBe(true);
        },
        async collect() {
          await server.collect();
          // A new process has nothing cached, and so must find all that it serves in the store.
          await restart();
        },
      };

      const taken: string[] = [];
      for (let step = 0; step < STEPS; step++) {
        const before = model.settle();
        const action = random.pick([...Object.keys(actions), 'edit', 'edit', 'edit', 'try', 'try']);
        taken.push(action);
        await actions[action]();
        const after = model.settle();

        // While the change takes effect, a node may get what it got before, but nothing else.
        for (let settled = false, tries = 0; !settled; tries++) {
          expect(tries, `${taken.join()} never settles`).toBeLessThan(5000);
          const { candidate } = server.revisions.status(server.pool());
          settled = server.isSettled() && Boolean(candidate) === Boolean(model.candidate);
          for (const [at, credential] of credentials.entries()) {
            const { number, words } = await server.fetch(credential);
            expect(settled ? [after[at]] : [before[at], after[at]], taken.join()).toContain(words);
            if (settled) expect(number).toBeDefined();
            if (number) expect(wordsByNumber.get(number) ?? words, taken.join()).toBe(words);
          }
          if (!settled) await new Promise((resolve) => setTimeout(resolve, 2));
        }
        const { latest, revisions } = server.revisions.requireRecord(server.pool());
        expect(wordsByNumber.get(latest) ?? model.input).toBe(model.input);
        wordsByNumber.set(latest, model.input);
        const kept = revisions.map(({ number }) => wordsByNumber.get(number));
        // Once a revision is forgotten, the same result is a new one.
        if (model.pin && !kept.includes(model.pin.withdrawn)) model.pin = {};
        expect(new Set(kept).size).toBe(kept.length);
        expect(kept.length).toBeLessThanOrEqual(KEEP);
      }
    },
  );
});
