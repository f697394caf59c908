// `npm test` runs this briefly, and `npm run chaos` in full. See docs/resilience.md.
import { describe, type ExpectStatic, it, vi } from 'vitest';
import { API_SERVER_PROGRAMS, startApiServer } from '../support/api-server.ts';
import { startKubeNode } from '../support/node/kube-node.ts';
import { findPrograms } from '../support/programs.ts';
import { directoryTarget } from './directory.ts';
import { canMountDisk } from './disk.ts';
import { kubernetesTarget } from './kubernetes.ts';
import { PROFILE } from './profile.ts';
import { formatReport } from './report.ts';
import { collectReport, injectFaults, prepare } from './run.ts';
import { newContext, type RunContext, type Target } from './target.ts';

vi.setConfig({ testTimeout: PROFILE.deadlineMs + 300_000 });

// The full run skips nothing: it fails on a machine that lacks what it needs.
const hasApiServer = PROFILE.full || (await findPrograms('ignition', ...API_SERVER_PROGRAMS));
const hasDisk = PROFILE.full || ((await findPrograms('ignition')) && (await canMountDisk()));

// Not `console`, whose output vitest may hold back from a test that passes.
const print = (text: string) => process.stdout.write(`${text}\n`);
print(`CHAOS_SEED=${PROFILE.seed}`);

async function expectNoHarm(target: Target, context: RunContext, expect: ExpectStatic) {
  const run = await prepare(target, context);
  // The check is soft, because the report may explain why the faults could not continue.
  await expect.soft(injectFaults(run)).resolves.toBeUndefined();
  const report = await collectReport(run);
  print(formatReport(target.title, report));

  for (const [name, cases] of Object.entries(report.harm)) expect.soft(cases, name).toEqual([]);
  for (const [name, count] of Object.entries(report.injected)) {
    expect.soft(count, name).toBe(PROFILE.rounds);
  }
  expect(report.seen.nodes).toBeGreaterThanOrEqual(context.profile.minNodes);
}

describe.concurrent(`under faults, with seed ${PROFILE.seed}`, () => {
  it.skipIf(!hasApiServer)('Kubernetes harms no node', async ({ expect, onTestFinished }) => {
    const api = await (PROFILE.full ? startKubeNode() : startApiServer());
    onTestFinished(() => api.stop());
    const context = newContext(PROFILE, onTestFinished);
    await expectNoHarm(await kubernetesTarget(api, context), context, expect);
  });

  it.skipIf(!hasDisk)('a directory harms no node', async ({ expect, onTestFinished }) => {
    const fewer = { minNodes: PROFILE.minNodes / 5, nodeEveryMs: PROFILE.nodeEveryMs * 3 };
    const context = newContext({ ...PROFILE, ...fewer }, onTestFinished);
    await expectNoHarm(await directoryTarget(context), context, expect);
  });
});
