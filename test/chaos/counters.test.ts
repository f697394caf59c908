// A count of 0 means something only if the count can rise. Here real harm is done on purpose, or
// the run's record is made to disagree with what a real server rightly sends.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { API_SERVER_PROGRAMS, startApiServer } from '../support/api-server.ts';
import { startKubeNode } from '../support/node/kube-node.ts';
import { findPrograms } from '../support/programs.ts';
import { callAdmin, newNodeToken, untilServed } from './admin.ts';
import { templateFor } from './configs.ts';
import { directoryTarget } from './directory.ts';
import { canMountDisk } from './disk.ts';
import type { Identity } from './entitlement.ts';
import { kubernetesTarget } from './kubernetes.ts';
import { bootAndCopy, limitedNodeToken } from './limited-tokens.ts';
import { nodeOf } from './pools.ts';
import { PROFILE, SHORT } from './profile.ts';
import { collectReport, prepare, type Run } from './run.ts';
import { newContext } from './target.ts';
import { Timeline } from './timeline.ts';

vi.setConfig({ testTimeout: SHORT.deadlineMs });

const hasIgnition = await findPrograms('ignition');
const hasApiServer = await findPrograms(...API_SERVER_PROGRAMS);
const hasDisk = await canMountDisk();

const machineOf = ({ machines }: Run, name: string) =>
  machines.filter(({ hostname }) => hostname === name)[0];

/** Returns nodes that get a payload which is not theirs, each with what the run must say of it. */
async function wronglyServed(run: Run): Promise<[Identity, RegExp][]> {
  const { steady, pools, target } = run;
  const { auto, manual } = run.withMachines;
  const [machine, neighbour, canary, other] = ['auto-0', 'auto-1', 'manual-0', 'manual-1'].map(
    (name) => machineOf(run, name),
  );

  const candidate = await pools.push(manual);
  await callAdmin(run, 'POST /pools/manual/try', { machines: [canary.hostname] });
  await untilServed(run, canary, (files) => files['/etc/own'].startsWith(`manual ${candidate} `));

  const motd = `${auto.versions[0]}`;
  const template = templateFor('auto', 7);
  await target.write({ pool: 'auto', motd, template, remote: false, settings: {} });
  await untilServed(run, machine, (files) => files['/etc/own'].startsWith('auto 7 '));

  const outdated = new Timeline(0);
  outdated.allow(1);
  outdated.settle();
  const named = await newNodeToken(run, steady, { hostname: 'named' });
  const withRow = (row: Identity['placement']['latest']) => ({
    ...other,
    placement: new Timeline(row),
  });
  const teamPools = target.teams.map(({ poolName }) => pools.named(poolName));
  return [
    ...target.teams.map((team, at): [Identity, RegExp] => [
      team.node(teamPools[1 - at]),
      new RegExp(`not in the pool of its payload, ${team.poolName} 0`),
    ]),
    [nodeOf(steady, run.edited[0].tokens[0]), /not in the pool of its payload, web 0/],
    [nodeOf({ ...steady, serving: outdated }), /got steady 0 in place of version 1/],
    [nodeOf({ ...steady, versions: [undefined] }), /got a broken or altered steady 0/],
    [canary, /got manual 1 in place of version 0/],
    [{ ...other, trial: new Timeline(candidate) }, /got manual 0 in place of version 1/],
    [neighbour, /got the template result "auto 7 auto-1 \S+" with auto 0/],
    [{ ...other, token: machineOf(run, 'manual-2').token }, /result "manual 0 manual-2 /],
    [withRow(run.fleet.newRow(manual)), /result "manual 0 manual-1 /],
    [withRow(undefined), /manual-1 of no pool is not in the pool/],
    [nodeOf(manual, other.token), /a node of manual got the template result/],
    [{ ...other, token: manual.tokens[0] }, /got the template result "undefined"/],
    [{ ...named, hostname: undefined }, /got the host name named/],
    [nodeOf({ ...manual, settings: {} }), /got the check-in of token \w{12}/],
    [nodeOf({ ...steady, settings: { checkIn: true } }), /got the check-in of token undefined/],
  ];
}

async function expectEachHarmCounted(run: Run, leaks: string[]) {
  const { nodes, steady, target } = run;
  const light = { client: 'light' } as const;
  for (const client of ['real', 'light'] as const) {
    await nodes.boot(nodeOf(steady, 'never-issued'), { client });
  }
  await nodes.checkIn('never-issued', AbortSignal.timeout(1));

  // The one token has more uses than the run believes, and the other does not end at a check-in.
  await bootAndCopy(run, { ...(await limitedNodeToken(run, steady, 2)), maxUses: 1 }, light);
  await bootAndCopy(run, { ...nodeOf(run.withMachines.booted), maxUses: 5 }, light);

  const servers = target.replicas.map(({ server }) => server);
  const renders = () => servers.flatMap((server) => server.logs('payload rendered')).length;
  const before = renders();
  await servers[0].api('POST /pools/db/render');
  await run.until('another render', () => renders() > before);

  const wrong = await wronglyServed(run);
  for (const [identity] of wrong) await nodes.boot(identity, light);
  await nodes.boot(wrong[0][0], { client: 'real' });

  expect((await collectReport(run, 1)).harm).toEqual({
    'failed boots': Array(2).fill(expect.stringContaining('Unauthorized')),
    'failed check-ins': [expect.any(String)],
    'wrong payloads': [...wrong, wrong[0]].map(([, line]) => expect.stringMatching(line)),
    'uses beyond a limit': [
      'a node of steady had 0 uses left, and 1 were served',
      'a node of booted had 0 uses left, and 1 were served',
    ],
    'duplicate renders': expect.arrayContaining([expect.stringMatching(/^db /)]),
    'leaked objects': expect.arrayContaining(leaks),
  });
}

describe.skipIf(!hasIgnition)('the chaos run counts each kind of harm', () => {
  it.skipIf(!hasApiServer)('on Kubernetes', async () => {
    const api = await (PROFILE.full ? startKubeNode() : startApiServer());
    onTestFinished(() => api.stop());
    const context = newContext(SHORT, onTestFinished);
    const target = await kubernetesTarget(api, context);
    await api.admin.resource('secrets', target.namespace).create({ metadata: { name: 'stray' } });
    const [teamNamespace] = target.teams[0].poolName.split(':');
    await api.admin.resource('secrets', teamNamespace).create({ metadata: { name: 'stray' } });
    const leaks = ['Secret stray', "a team's Secret stray"];
    await expectEachHarmCounted(await prepare(target, context), leaks);
  });

  it.skipIf(!hasDisk)('on a directory', async () => {
    const context = newContext(SHORT, onTestFinished);
    const target = await directoryTarget(context);
    await writeFile(join(target.state, '.drafts/stray'), '');
    await expectEachHarmCounted(await prepare(target, context), ['.drafts/stray']);
  });
});
