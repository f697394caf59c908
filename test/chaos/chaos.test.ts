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
import { prepare, tally, unleash } from './run.ts';
import { newSetting, type Setting, type Target } from './target.ts';

vi.setConfig({ testTimeout: PROFILE.deadlineMs + 300_000 });

// The full run skips nothing: it fails on a machine that lacks what it needs.
const hasApiServer = PROFILE.full || (await findPrograms('ignition', ...API_SERVER_PROGRAMS));
const hasDisk = PROFILE.full || ((await findPrograms('ignition')) && (await canMountDisk()));

// Not `console`, whose output vitest may hold back from a test that passes.
const print = (text: string) => process.stdout.write(`${text}\n`);
print(`CHAOS_SEED=${PROFILE.seed}`);

async function withstands(target: Target, setting: Setting, expect: ExpectStatic) {
  const run = await prepare(target, setting);
  // What has gone wrong so far may explain why the faults could not go on.
  await expect.soft(unleash(run)).resolves.toBeUndefined();
  const report = await tally(run);
  print(formatReport(target.title, report));

  for (const [name, cases] of Object.entries(report.harm)) expect.soft(cases, name).toEqual([]);
  for (const [name, count] of Object.entries(report.injected)) {
    expect.soft(count, name).toBe(PROFILE.rounds);
  }
  expect(report.seen.nodes).toBeGreaterThanOrEqual(setting.profile.leastNodes);
}

describe.concurrent(`under faults, with seed ${PROFILE.seed}`, () => {
  it.skipIf(!hasApiServer)('Kubernetes harms no node', async ({ expect, onTestFinished }) => {
    const api = await (PROFILE.full ? startKubeNode() : startApiServer());
    onTestFinished(() => api.stop());
    const setting = newSetting(PROFILE, onTestFinished);
    await withstands(await kubernetesTarget(api, setting), setting, expect);
  });

  it.skipIf(!hasDisk)('a directory harms no node', async ({ expect, onTestFinished }) => {
    const fewer = { leastNodes: PROFILE.leastNodes / 5, nodeEveryMs: PROFILE.nodeEveryMs * 3 };
    const setting = newSetting({ ...PROFILE, ...fewer }, onTestFinished);
    await withstands(await directoryTarget(setting), setting, expect);
  });
});
