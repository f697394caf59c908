// `npm test` runs this briefly, and `npm run chaos` and `chaos:long` in full. See
// docs/contributing.md.
import { afterAll, describe, type ExpectStatic, it, vi } from 'vitest';
import { API_SERVER_PROGRAMS, startApiServer } from '../support/api-server.ts';
import { startKubeNode } from '../support/node/kube-node.ts';
import { findPrograms } from '../support/programs.ts';
import { directoryTarget } from './directory.ts';
import { canMountDisk } from './disk.ts';
import { kubernetesTarget } from './kubernetes.ts';
import { PROFILE } from './profile.ts';
import { formatCounts, formatFaults, type Report } from './report.ts';
import { collectReport, injectFaults, prepare } from './run.ts';
import { expectEachHarmCounted } from './self-check.ts';
import { newContext, type RunContext, type Target } from './target.ts';

vi.setConfig({ testTimeout: PROFILE.deadlineMs + 300_000 });

const CASES_SHOWN = 10;
const PROGRESS_EVERY_MS = 60_000;

// The full run skips nothing: it fails on a machine that lacks what it needs.
const hasApiServer = PROFILE.full || (await findPrograms('ignition', ...API_SERVER_PROGRAMS));
const hasDisk = PROFILE.full || ((await findPrograms('ignition')) && (await canMountDisk()));

// Not `console`, whose output vitest may hold back from a test that passes.
const print = (text: string) => process.stdout.write(`${text}\n`);
print(`CHAOS_SEED=${PROFILE.seed}`);

const reports: Record<string, Report> = {};
afterAll(() => {
  const minutes = (performance.now() / 60_000).toFixed(1);
  print(`CHAOS_SEED=${PROFILE.seed} took ${minutes} minutes:\n\n${formatCounts(reports)}\n`);
});

async function expectNoHarm(target: Target, context: RunContext, expect: ExpectStatic) {
  const run = await prepare(target, context);
  const showProgress = () => print(`${target.store}: ${run.nodes.tally.seen.fetches} fetches`);
  const progress = setInterval(showProgress, PROGRESS_EVERY_MS);
  context.whenDone(() => clearInterval(progress));
  // The check is soft, because the report may explain why the faults could not continue.
  await expect.soft(injectFaults(run)).resolves.toBeUndefined();
  const report = await collectReport(run);
  print(formatFaults(`${target.store}: ${target.description}`, report));
  reports[target.store] = report;

  for (const [name, cases] of Object.entries(report.harm)) {
    expect.soft(cases.slice(0, CASES_SHOWN), name).toEqual([]);
  }
  const tooRare = Object.entries(report.injected).filter(([, count]) => count < PROFILE.rounds);
  expect.soft(tooRare, 'faults that took effect too rarely').toEqual([]);
  const { real, light } = PROFILE.traffic;
  expect(report.seen.fetches).toBeGreaterThanOrEqual(real.minNodes + light.minNodes);
  expect(report.seen['fetches by the real client']).toBeGreaterThanOrEqual(real.minNodes);
  if (!PROFILE.full) await expectEachHarmCounted(run, expect);
}

describe.concurrent(`under faults, with seed ${PROFILE.seed}`, () => {
  it.skipIf(!hasApiServer)('Kubernetes harms no node', async ({ expect, onTestFinished }) => {
    const api = await (PROFILE.full ? startKubeNode() : startApiServer());
    onTestFinished(() => api.stop());
    const context = newContext(PROFILE, onTestFinished);
    await expectNoHarm(await kubernetesTarget(api, context), context, expect);
  });

  it.skipIf(!hasDisk)('a directory harms no node', async ({ expect, onTestFinished }) => {
    const context = newContext(PROFILE, onTestFinished);
    await expectNoHarm(await directoryTarget(context), context, expect);
  });
});
