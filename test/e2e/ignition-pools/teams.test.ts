import { beforeAll, describe } from 'vitest';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { useApiServer } from '../../support/cluster.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import { findPrograms } from '../../support/programs.ts';
import { adminRouteCases } from './teams/admin-routes.ts';
import { objectCases } from './teams/objects.ts';
import { newWorld, type World } from './teams/world.ts';

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('a team', () => {
  const api = useApiServer();
  const whenDone = untilSuiteEnds();
  let world: World;
  beforeAll(async () => void (world = await newWorld(api(), whenDone)));

  // These come first, because they count the requests and the pools.
  adminRouteCases(() => world);
  objectCases(() => world);
});
