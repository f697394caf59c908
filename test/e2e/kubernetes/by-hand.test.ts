import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { run } from '../../support/child.ts';
import { newCluster, useApiServer } from '../../support/cluster.ts';
import { saying } from '../../support/configs.ts';
import { bootNode, startNode } from '../../support/ignition.ts';
import { findPrograms, programPath } from '../../support/programs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';

const MANUAL = readFileSync(new URL('../../../docs/kubernetes.md', import.meta.url), 'utf8');
const EXAMPLE = parse(/## Token Secrets.*?```yaml(.*?)```/s.exec(MANUAL)[1]);

const programs = await findPrograms(...API_SERVER_PROGRAMS, 'kubectl', 'ignition');

describe.skipIf(!programs)("the manual's Secret, kept with kubectl apply", () => {
  const api = useApiServer();

  async function apply(namespace: string, stringData: object = EXAMPLE.stringData) {
    const dir = writeFiles(scratchDir(), {
      'pool.json': JSON.stringify({ ...EXAMPLE, stringData }),
    });
    await run([
      await programPath('kubectl'),
      ...['--kubeconfig', api().adminKubeconfig, '--cache-dir', dir, '--namespace', namespace],
      ...['apply', '--validate=false', '-f', join(dir, 'pool.json')],
    ]);
  }

  it('keeps its minted token when it is applied again', async () => {
    const { namespace, serve } = await newCluster(api());
    const server = await serve();
    await apply(namespace);
    await server.until('worker');
    const token = await server.token('worker');

    await apply(namespace);
    expect(await server.token('worker')).toBe(token);
    expect((await server.fetch(token)).text).toContain('ssh-ed25519');
  });

  it('boots a node that waits for a fix, though the fix undoes a rotation', async () => {
    const { namespace, serve } = await newCluster(api());
    const leader = await serve();
    await apply(namespace, { token: 'typed', config: 'broken' });
    await leader.until('worker', 'failed');
    const other = await serve({ args: ['--hold', '1s'] });
    const { userData } = (await other.api('POST /pools/worker/tokens/rotate', {})).json;

    const node = startNode(userData);
    onTestFinished(async () => void (await node.stop()));
    await expect.poll(() => node.log).toContain('Service Unavailable');
    await apply(namespace, { token: 'typed', config: saying('mended') });
    const booted = await node.done;
    expect(booted.code, booted.log).toBe(0);
    expect(booted.read('/etc/word')).toBe('mended');

    await api().kill();
    expect((await bootNode(userData)).read('/etc/word')).toBe('mended');
    expect(await other.stop()).toBe(0);
  });
});
