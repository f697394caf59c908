// A count of 0 means something only if the count can rise. Here real harm is done on purpose.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { API_SERVER_PROGRAMS, startApiServer } from '../support/api-server.ts';
import { startKubeNode } from '../support/node/kube-node.ts';
import { findPrograms } from '../support/programs.ts';
import { directoryTarget } from './directory.ts';
import { canMountDisk } from './disk.ts';
import { kubernetesTarget } from './kubernetes.ts';
import { PROFILE, SHORT } from './profile.ts';
import { Random } from './random.ts';
import { collectReport, prepare, type Run } from './run.ts';
import { newContext } from './target.ts';

vi.setConfig({ testTimeout: SHORT.deadlineMs });

const hasIgnition = await findPrograms('ignition');
const hasApiServer = await findPrograms(...API_SERVER_PROGRAMS);
const hasDisk = await canMountDisk();

async function harmAndCount(run: Run) {
  const { nodes, steady, target } = run;
  const [web, db] = run.edited;
  const random = new Random(SHORT.seed, 'harm');
  await nodes.boot({ ...steady, tokens: ['never-issued'] }, random);
  await nodes.boot({ ...steady, tokens: web.tokens }, random);
  await nodes.boot({ ...steady, versions: [...steady.versions, 'newer'], settled: 1 }, random);

  const servers = target.replicas.map(({ server }) => server);
  const renders = () => servers.flatMap((server) => server.logs('payload rendered')).length;
  const before = renders();
  await servers[0].api(`POST /pools/${db.name}/render`);
  await run.until('another render', () => renders() > before);
  return (await collectReport(run, 1)).harm;
}

const counted = (leak: string) => ({
  'failed boots': [expect.stringContaining('Unauthorized')],
  'wrong payloads': [expect.stringContaining('got: web 0'), expect.stringContaining('steady 0')],
  'duplicate renders': [expect.stringMatching(/^db /)],
  'leaked objects': expect.arrayContaining([leak]),
});

describe.skipIf(!hasIgnition)('the chaos run counts each kind of harm', () => {
  it.skipIf(!hasApiServer)('on Kubernetes', async () => {
    const api = await (PROFILE.full ? startKubeNode() : startApiServer());
    onTestFinished(() => api.stop());
    const context = newContext(SHORT, onTestFinished);
    const target = await kubernetesTarget(api, context);
    await api.admin.resource('secrets', target.namespace).create({ metadata: { name: 'stray' } });
    expect(await harmAndCount(await prepare(target, context))).toEqual(counted('Secret stray'));
  });

  it.skipIf(!hasDisk)('on a directory', async () => {
    const context = newContext(SHORT, onTestFinished);
    const target = await directoryTarget(context);
    await writeFile(join(target.state, '.drafts/stray'), '');
    expect(await harmAndCount(await prepare(target, context))).toEqual(counted('.drafts/stray'));
  });
});
