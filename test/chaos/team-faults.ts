// What teams do to their IgnitionPools. Each of the two teams has a lane of its own.
import { callAdmin, untilWaiting } from './admin.ts';
import { bootEach } from './faults.ts';
import { nodeOf, type Pool } from './pools.ts';
import type { Run } from './run.ts';
import type { Fault, Lanes } from './target.ts';
import type { Team } from './teams.ts';

type TeamFault = (run: Run, team: Team, pool: Pool) => Promise<void>;

const retry = (run: Run, what: string, action: () => Promise<unknown>) =>
  run.until(what, () => action().then(() => true));

/** Boots a node from the user-data Secret as it is now, and one with the pool's first token. */
const bootFromSecret: TeamFault = async (run, team, pool) => {
  await retry(run, 'the user-data Secret', () => team.readToken());
  await bootEach(run, [team.node(pool), nodeOf(pool, pool.tokens[0])]);
};

const changeInclude: TeamFault = async (run, _team, pool) => {
  await run.pools.push(pool);
  await run.pools.settle(pool);
};

const breakInclude: TeamFault = async (run, team, pool) => {
  await run.until(`${pool.name} to be ready`, () => team.isReady());
  await run.pools.push(pool, { broken: true });
  await run.until(`${pool.name} to fail`, async () => (await team.isReady()) === false);
  await bootFromSecret(run, team, pool);
  await changeInclude(run, team, pool);
};

const rotateToken: TeamFault = async (run, team, pool) => {
  const { token } = await callAdmin(run, `POST /pools/${pool.name}/tokens/rotate`, {});
  pool.tokens.push(token);
  await run.until('the new token in the Secret', async () => (await team.readToken()) === token);
};

const deleteUserData: TeamFault = async (run, team) => {
  await retry(run, 'the Secret to be deleted', () => team.deleteUserData());
};

/** Nodes wait while the pool is missing, and then boot with the tokens that it had. */
const goMissing =
  (leave: (team: Team) => Promise<void>, comeBack: (team: Team) => Promise<void>): TeamFault =>
  async (run, team, pool) => {
    await retry(run, `${pool.name} to leave`, () => leave(team));
    await untilWaiting(run, pool.tokens[0], 'pool-missing');
    const booted = bootEach(run, [team.node(pool)]);
    await retry(run, `${pool.name} to come back`, () => comeBack(team));
    await Promise.all([booted, run.until(`${pool.name} to be ready`, () => team.isReady())]);
  };

/** Only the second team's token rotates on a schedule, so the first one's is rotated by hand. */
export function teamLanes([first, second]: Team[]): Lanes {
  const on =
    (team: Team, fault: TeamFault): Fault =>
    async (run) => {
      const pool = run.pools.named(team.poolName);
      await fault(run, team, pool);
      await bootFromSecret(run, team, pool);
      return true;
    };
  const reapply = goMissing(
    (team) => team.deletePool(),
    (team) => team.applyPool(),
  );
  const reselect = goMissing(
    (team) => team.select(false),
    (team) => team.select(true),
  );
  return {
    'first team': {
      'include changed': on(first, changeInclude),
      'IgnitionPool token rotated': on(first, rotateToken),
      'namespace deselected': on(first, reselect),
    },
    'second team': {
      'include broken': on(second, breakInclude),
      'IgnitionPool deleted': on(second, reapply),
      'user-data Secret deleted': on(second, deleteUserData),
    },
  };
}
