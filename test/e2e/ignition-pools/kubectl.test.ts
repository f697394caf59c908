import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { bootNode, startNode } from '../../support/ignition.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import { findPrograms } from '../../support/programs.ts';
import { writeFiles } from '../../support/scratch.ts';
import { LABEL, type Platform, PLATFORM_PROGRAMS, startPlatform, type Team } from './platform.ts';

const NAMESPACES = ['team-a', 'team-b', 'team-c'];
const MOTD = '/etc/motd.d/pilotlight';
const BROKEN = 'variant: fcos\nversion: 1.4.0\nstorage: { files: [{ path: not/absolute }] }\n';
const WAIT = ['wait', 'igp/web', '--timeout=100s'];
const ROTATING = `apiVersion: pilotlight.dev/v1
kind: IgnitionPool
metadata: { name: rotating }
spec:
  config: |
    variant: fcos
    version: 1.4.0
    storage: { files: [{ path: ${MOTD}, contents: { inline: rotating } }] }
  userDataSecret: rotating
  rotateEvery: 1m
`;

const waitFor = (team: Team, condition: string) =>
  team.kubectl(...WAIT, `--for=condition=${condition}`);
const field = (team: Team, object: string, path: string) =>
  team.kubectl('get', object, `--output=jsonpath={${path}}`);
const condition = (team: Team, type: string, part: string) =>
  field(team, 'igp/web', `.status.conditions[?(@.type=="${type}")].${part}`);
const userDataOf = async (team: Team, key = 'value') =>
  atob(await field(team, 'secret/web-user-data', `.data.${key}`));
const motdFrom = async (userData: string) =>
  (await bootNode(userData, { signal: AbortSignal.timeout(100_000) })).read(MOTD);

function apply(team: Team, files: Record<string, string> = {}) {
  return team.kubectl('apply', '--kustomize', writeFiles(team.folder, files));
}

/** Applies the example with the namespace's name as its message, and gives the user data. */
async function deploy(team: Team) {
  await apply(team, { 'base/motd': team.namespace });
  await waitFor(team, 'Ready');
  return userDataOf(team);
}

const programs = await findPrograms('ignition', ...PLATFORM_PROGRAMS);

describe.skipIf(!programs)("examples/gitops, with kubectl and the chart's own rights", () => {
  const whenDone = untilSuiteEnds();
  let platform: Platform;
  let teams: Team[];
  let beforeRotation: string;
  const rotatingUserData = async () =>
    atob(await field(teams[1], 'secret/rotating', '.data.value'));

  beforeAll(async () => {
    platform = await startPlatform(NAMESPACES, whenDone);
    teams = await Promise.all(NAMESPACES.map(platform.addTeam));
    await Promise.all(teams.map(deploy));

    // The shortest period of rotation passes while the other tests run.
    const [, team] = teams;
    writeFiles(team.folder, { 'rotating.yaml': ROTATING });
    await team.kubectl('apply', '--filename', join(team.folder, 'rotating.yaml'));
    await team.kubectl('wait', 'igp/rotating', '--for=condition=Ready', '--timeout=100s');
    beforeRotation = await rotatingUserData();
  });

  /** Boots a node, checks that it is made to wait, and gives its message once `cure` has run. */
  async function motdAfterWaiting(userData: string, cure: () => Promise<unknown>) {
    const token = /Bearer ([^"]+)/.exec(userData)[1];
    await expect.poll(async () => (await platform.server.fetch(token)).status).toBe(503);
    const node = startNode(userData);
    whenDone(async () => void (await node.stop()));
    await expect.poll(() => node.log).toContain('attempt #1');
    await cure();
    return (await node.done).read(MOTD);
  }

  it("boots a node from each namespace's user-data Secret", async () => {
    for (const team of teams) {
      const userData = await userDataOf(team);
      const node = await bootNode(userData);
      expect([node.read(MOTD), node.read('/etc/join-token')]).toEqual([
        team.namespace,
        'replace-me',
      ]);
    }
    const [team] = teams;
    expect(await userDataOf(team, 'userdata')).toBe(await userDataOf(team));
    expect(await userDataOf(team, 'format')).toBe('ignition');
    expect(await team.kubectl('get', 'ignitionpools')).toMatch(
      /^NAME +READY +SERVING +REASON +REVISION +USER-DATA +AGE\nweb +True +True +\w+ +1 +web-user-data /,
    );
  });

  it('boots from the Secret after a rotation that ends the old token', async () => {
    const [team] = teams;
    const old = await userDataOf(team);
    await platform.exec('token', 'rotate', 'team-a:web', '--grace=0');
    await expect.poll(() => userDataOf(team)).not.toBe(old);
    expect(await motdFrom(await userDataOf(team))).toBe('team-a');
    expect(await bootNode(old)).toMatchObject({ code: 1 });
  });

  it('keeps the token of a pool that is deleted and applied again', async () => {
    const team = teams[1];
    const userData = await userDataOf(team);
    await team.kubectl('delete', '--kustomize', team.folder);
    await team.kubectl('wait', '--for=delete', 'secret/web-user-data', '--timeout=100s');
    expect(await motdAfterWaiting(userData, () => deploy(team))).toBe('team-b');
    expect(await userDataOf(team)).toBe(userData);
  });

  it.each([1, 2, 3])('never lets kubectl wait pass on a broken edit (%i)', async (round) => {
    const team = teams[2];
    const file = 'base/10-base.bu';
    const good = readFileSync(join(team.folder, file), 'utf8');
    const userData = await userDataOf(team);
    const served = await motdFrom(userData);
    const watches = async () =>
      (await platform.api.requests({ verb: 'watch', resource: 'ignitionpools' })).filter(
        ({ uri }) => uri.includes('/team-c/'),
      ).length;

    // The server is paused until kubectl watches, so that kubectl sees the status of the older
    // generation, and then every status that the server writes.
    const before = await watches();
    void platform.server.child.kill('SIGSTOP');
    await apply(team, { [file]: `${BROKEN}# ${round}\n` });
    const gate = team.startKubectl(...WAIT, '--for=condition=Ready');
    await expect
      .poll(watches)
      .toBeGreaterThan(before)
      .finally(() => void platform.server.child.kill('SIGCONT'));

    await expect.poll(() => condition(team, 'Ready', 'message')).toContain('10-base.bu:3');
    expect(await team.kubectl('get', 'igp/web')).toMatch(/web +False +True +InvalidConfig /);
    expect(await motdFrom(userData)).toBe(served);
    expect(gate.running, gate.output).toBe(true);

    await apply(team, { [file]: good, 'base/motd': `round ${round}` });
    expect(await gate.exited).toBe(0);
    expect(await motdFrom(userData)).toBe(`round ${round}`);
  });

  it('shows when an edit of a ConfigMap in place has been judged', async () => {
    const [team] = teams;
    const name = await field(team, 'igp/web', '.spec.include[0].configMap');
    const patch = JSON.stringify({ data: { '10-base.bu': BROKEN } });
    await team.kubectl('patch', 'configmap', name, `--patch=${patch}`);
    const version = await field(team, `configmap/${name}`, '.metadata.resourceVersion');
    await team.kubectl(...WAIT, `--for=jsonpath={.status.includes[0].resourceVersion}=${version}`);
    expect(await condition(team, 'Ready', 'status')).toBe('False');
    expect(await condition(team, 'Serving', 'status')).toBe('True');
  });

  it('follows a namespace that is labelled, bound, unlabelled, deleted and made again', async () => {
    const { kubectl, addTeam, bind } = platform;
    await kubectl('create', 'namespace', 'team-d');
    const team = await addTeam('team-d');
    await apply(team, { 'base/motd': 'team-d' });
    await expect.poll(() => condition(team, 'Ready', 'message')).toMatch(/^User .* RoleBinding$/);
    expect(await condition(team, 'Ready', 'status')).toBe('False');
    await bind('team-d');
    const userData = await deploy(team);
    expect(await motdFrom(userData)).toBe('team-d');

    await kubectl('label', 'namespace', 'team-d', `${LABEL}-`);
    await waitFor(team, 'Serving=false');
    expect(await team.kubectl('get', 'igp/web')).toMatch(/web +False +False +NotSelected /);
    const label = () => kubectl('label', 'namespace', 'team-d', `${LABEL}=true`);
    expect(await motdAfterWaiting(userData, label)).toBe('team-d');
    await waitFor(team, 'Ready');

    await kubectl('delete', 'namespace', 'team-d');
    const makeAgain = async () => {
      await kubectl('create', 'namespace', 'team-d');
      await bind('team-d');
      await deploy(await addTeam('team-d'));
    };
    expect(await motdAfterWaiting(userData, makeAgain)).toBe('team-d');
  });

  it("lets no team write a status, or see another's pools", async () => {
    const [team] = teams;
    const forged = ['igp/web', '--subresource=status', '--type=merge', '--patch={"status":{}}'];
    await expect(team.kubectl('patch', ...forged)).rejects.toThrow('Forbidden');
    await expect(team.kubectl('get', 'igp', '--namespace=team-b')).rejects.toThrow('Forbidden');
  });

  it('boots from the Secret after a timed rotation, and from a copy made before it', async () => {
    await expect
      .poll(rotatingUserData, { timeout: 100_000, interval: 1000 })
      .not.toBe(beforeRotation);
    expect(await motdFrom(await rotatingUserData())).toBe('rotating');
    expect(await motdFrom(beforeRotation)).toBe('rotating');
  });
});
