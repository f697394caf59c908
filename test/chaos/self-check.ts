// A count of 0 means something only if the count can rise. Here real harm is done on purpose, or
// the run's record is made to disagree with what a real server rightly sends.
import type { ExpectStatic } from 'vitest';
import { configWith } from '../support/configs.ts';
import { callAdmin, newNodeToken, untilServed } from './admin.ts';
import { templateFor } from './configs.ts';
import type { Identity } from './entitlement.ts';
import { bootAndCopy, limitedNodeToken } from './limited-tokens.ts';
import { Nodes } from './nodes.ts';
import { nodeOf } from './pools.ts';
import { pushCandidate } from './revision-faults.ts';
import { collectReport, type Run } from './run.ts';
import { Timeline } from './timeline.ts';

const machineOf = ({ machines }: Run, name: string) =>
  machines.filter(({ hostname }) => hostname === name)[0];

/** Returns nodes that get a payload which is not theirs, each with what the run must say of it. */
async function wronglyServed(run: Run): Promise<[Identity, RegExp][]> {
  const { steady, pools, target } = run;
  const { auto, manual } = run.withMachines;
  const [machine, neighbour, canary, other] = ['auto-0', 'auto-1', 'manual-0', 'manual-1'].map(
    (name) => machineOf(run, name),
  );

  const serving = manual.serving.latest;
  const { version: candidate } = await pushCandidate(run, manual);
  await callAdmin(run, 'POST /pools/manual/try', { machines: [canary.hostname] });
  await untilServed(run, canary, (files) => files['/etc/own'].startsWith(`manual ${candidate} `));

  const motd = `${auto.versions[auto.serving.latest]}`;
  const template = templateFor('auto', 999);
  await target.write({ pool: 'auto', motd, template, remote: false, settings: {} });
  await untilServed(run, machine, (files) => files['/etc/own'].startsWith('auto 999 '));

  const outdated = new Timeline(0);
  outdated.allow(1);
  outdated.settle();
  const named = await newNodeToken(run, steady, { hostname: 'named' });
  const withExtra = await newNodeToken(run, steady, { config: configWith({ '/etc/extra': '' }) });
  const withRow = (row: Identity['placement']['latest']) => ({
    ...other,
    placement: new Timeline(row),
  });
  const teamPools = target.teams.map(({ poolName }) => pools.named(poolName));
  return [
    ...target.teams.map((team, at): [Identity, RegExp] => [
      team.node(teamPools[1 - at]),
      new RegExp(`not in the pool of its payload, ${team.poolName} `),
    ]),
    [nodeOf(steady, run.edited[0].tokens[0]), /not in the pool of its payload, web /],
    [nodeOf({ ...steady, serving: outdated }), /got steady 0 in place of version 1/],
    [nodeOf({ ...steady, versions: [undefined] }), /got a broken or altered steady 0/],
    [canary, new RegExp(`got manual ${candidate} in place of version ${serving}$`)],
    [
      { ...other, trial: new Timeline(candidate) },
      new RegExp(`got manual ${serving} in place of version ${candidate}$`),
    ],
    [neighbour, /got the template result "auto 999 auto-1 \S+" with auto /],
    [{ ...other, token: machineOf(run, 'manual-2').token }, /result "manual \d+ manual-2 /],
    [withRow(run.fleet.newRow(manual)), /result "manual \d+ manual-1 /],
    [withRow(undefined), /manual-1 of no pool is not in the pool/],
    [nodeOf(manual, other.token), /a node of manual got the template result/],
    [{ ...other, token: manual.tokens[0] }, /got the template result "undefined"/],
    [{ ...named, hostname: undefined }, /got the host name named/],
    [nodeOf({ ...manual, settings: {} }), /got the check-in of token \w{12}/],
    [nodeOf({ ...steady, settings: { checkIn: true } }), /got the check-in of token undefined/],
    [withExtra, /also got \/etc\/extra/],
  ];
}

/** Leaves the servers of a finished run in a state that is good for nothing else. */
export async function expectEachHarmCounted(finished: Run, expect: ExpectStatic): Promise<void> {
  const { steady, target, context } = finished;
  const nodes = new Nodes(target, context.deadline);
  const run = { ...finished, nodes };
  const light = { client: 'light' } as const;

  // This comes first, because it waits for each replica to have recovered from the last fault.
  const wrong = await wronglyServed(run);
  for (const [identity] of wrong) await nodes.boot(identity, light);
  await nodes.boot(wrong[0][0], { client: 'real' });

  for (const client of ['real', 'light'] as const) {
    await nodes.boot(nodeOf(steady, 'never-issued'), { client });
  }
  await nodes.checkIn('never-issued', AbortSignal.timeout(1));

  // The one token has more uses than the run believes, and the other does not end at a check-in.
  await bootAndCopy(run, { ...(await limitedNodeToken(run, steady, 2)), maxUses: 1 }, light);
  await bootAndCopy(run, { ...nodeOf(run.withMachines.booted), maxUses: 5 }, light);

  const servers = target.replicas.map(({ server }) => server);
  const renders = () =>
    servers
      .flatMap((server) => server.logs('payload rendered'))
      .filter(({ pools }) => `${pools}` === 'db').length;
  const before = renders();
  await callAdmin(run, 'POST /pools/db/render');
  await run.until('another render', () => renders() > before);

  const leaks = await target.addLeaks();
  expect((await collectReport(run, 1)).harm, 'harm that was done on purpose').toEqual({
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
