import { beforeAll, describe, expect, it } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { saying } from '../../support/configs.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import { findPrograms } from '../../support/programs.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';
import { type Build, buildRelease, CURRENT } from '../release.ts';
import { imageTag, objectFacts, valueFacts } from './chart.ts';
import { commandFacts } from './commands.ts';
import { expectKept } from './facts.ts';
import { PROBE_ENV } from './probe.ts';
import { apiFacts, metricFacts, routeFacts } from './server.ts';

const release = await buildRelease();
const hasHelm = await findPrograms('helm');

describe('what a program may use of the release', () => {
  const whenDone = untilSuiteEnds();
  let before: ServerProcess;
  let after: ServerProcess;
  let stateOfAfter: string;

  /** Has a server render, serve, refuse and make wait, so that its metrics have their labels. */
  async function serve(build: Build) {
    const site = newSite({ 'worker/a.ign': saying('a'), 'broken/a.ign': 'broken' }, whenDone);
    Object.assign(site.env, build.env, PROBE_ENV);
    const server = await site.serve();
    await server.until('worker');
    await server.until('broken', 'failed');
    for (const token of [await server.token('worker'), await server.token('broken'), 'unknown'])
      await server.fetch(token);
    return [server, site.state] as const;
  }

  beforeAll(async () => {
    [[before], [after, stateOfAfter]] = await Promise.all([serve(release), serve(CURRENT)]);
  });

  it('keeps its commands, arguments, flags and environment variables', async () => {
    const released = await commandFacts(release, before);
    expectKept(released, await commandFacts(CURRENT, after, released), [
      'pilotlight token revoke takes 2 arguments',
      'pilotlight token create --max-uses VALUE',
      'pilotlight token create reads PILOTLIGHT_MAX_USES',
      'pilotlight serve --admin-addr defaults to 127.0.0.1:9091',
      'pilotlight serve --unknown-token retry',
      'pilotlight serve reads MY_NAMESPACE',
    ]);
  });

  it('keeps the routes of each listener', () => {
    const known = ['nodes: HEAD /ignition.gz', 'admin: GET /', 'metrics: GET /metrics'];
    expectKept(routeFacts(before), routeFacts(after), known);
  });

  it("keeps the admin API's fields", async () => {
    expectKept(await apiFacts(before), await apiFacts(after), [
      'GET /api/v1/pools 200 application/json $.pools[].state may be stale',
      'GET /api/v1/nodes query outcome may be waiting',
    ]);
  });

  it('keeps its metrics', async () => {
    expectKept(await metricFacts(before), await metricFacts(after), [
      '# TYPE ign_server_requests_total counter',
      'ign_server_pool_state{pool="worker",state="ready"}',
    ]);
  });

  it("keeps its chart's values", () => {
    const known = ['values.replicas defaults to 2', 'values.image.pullPolicy may be Never'];
    expectKept(valueFacts(release), valueFacts(CURRENT), known);
  });

  it('has another image tag, without which helm upgrade would leave the old pods running', () => {
    expect(imageTag(CURRENT)).not.toBe(imageTag(release));
  });

  it.skipIf(!hasHelm).each(['values.yaml', 'values-hypershift.yaml'])(
    "keeps the chart's objects for %s",
    async (file) => {
      const released = await objectFacts(release, release, file);
      const known = [expect.stringMatching(/^Deployment.*matchLabels/)];
      expectKept(released, await objectFacts(CURRENT, release, file), known);
    },
  );

  it("answers the release's commands", async () => {
    const env = { ...release.env, PILOTLIGHT_SERVER: after.urls.admin };
    for (const command of ['status', 'nodes', 'token list worker']) {
      const args = [...command.split(' '), '--state-dir', stateOfAfter];
      expect((await runCli(args, { env })).stdout).toContain(
        command.startsWith('token') ? 'current' : 'worker',
      );
    }
  });
});
