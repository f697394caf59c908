import { describe, expect, it } from 'vitest';
import { parseTemplate } from '../../../src/renderers/pod/spec/template.ts';
import { useApiServer } from '../../support/cluster.ts';
import { waitUntil } from '../../support/wait-until.ts';
import { begin, imageReferences, newNamespace, source } from './namespace.ts';
import { PAYLOAD, startFakeNode } from './fake-node.ts';

const api = useApiServer();
const other = () => source({ config: Buffer.from('# another pool') });
const fatal = (text: string, level = 'F') => `${level}0102 15:04:05.000000 1 a.go:1] ${text}\n`;
/** As if a pod had been made just after the next holder's list. */
const UNLISTED = { metadata: { labels: { 'app.kubernetes.io/component': null } } };

async function setUp() {
  const namespace = await newNamespace(api());
  const node = await startFakeNode(api(), namespace.namespace);
  const renderer = await namespace.open();

  /** Takes a first render as far as a pod that is on the node. */
  async function started(of = source(), by = renderer) {
    const render = by.render(of);
    await node.lookUp();
    const pod = await node.bind(await node.next());
    return { render, pod, files: await node.filesOf(pod) };
  }
  const live = async () =>
    (await node.pods.list()).filter(({ metadata }) => !metadata.deletionTimestamp);
  /** Waits until the renderer has listed pods a few more times, and so has had its chance to act. */
  async function afterSomeLooks() {
    const looks = async () =>
      (await api().requests({ user: namespace.account.user, verb: 'list', resource: 'pods' }))
        .length;
    const before = await looks();
    await waitUntil('more lists of pods', async () => (await looks()) > before + 2);
  }
  return { ...namespace, node, renderer, started, live, afterSomeLooks };
}

describe('a render', () => {
  it('fetches before the status says that it can, and deletes its pod and inputs', async () => {
    const { node, started, live } = await setUp();
    const config = 'many words '.repeat(200_000);
    const { render, pod, files } = await started(source({ config: Buffer.from(config) }));
    expect(files['custom.yaml'] === config).toBe(true);
    await node.serve(pod);
    expect(await render.result).toEqual({ bytes: Buffer.from(PAYLOAD), warnings: [] });
    expect([await live(), await node.inputSecrets()]).toEqual([[], []]);
  });

  it('makes restricted pods with an owner, a deadline and the template', async () => {
    const { open, started } = await setUp();
    const template = parseTemplate('{labels: {team: a}, securityContext: {runAsUser: 7}}');
    const by = await open({ template, overrides: [['registry.test', 'mirror.test']] });
    const { pod } = await started(source(), by);
    expect(pod).toMatchObject({
      metadata: {
        labels: { team: 'a', 'app.kubernetes.io/component': 'render' },
        ownerReferences: [{ kind: 'Lease', name: 'owner' }],
      },
      spec: {
        activeDeadlineSeconds: 330,
        securityContext: { runAsUser: 7, runAsNonRoot: true },
        containers: [{ image: 'mirror.test/ocp/machine-config-operator:1' }],
      },
    });
    expect(JSON.stringify(pod.spec)).not.toContain('serviceAccountToken');
  });

  it('fails in the step that exited, with its fatal line', async () => {
    const { node, started } = await setUp();
    const { render, pod } = await started();
    const exit = { terminated: { exitCode: 255 } };
    await node.reach(pod, 'machine-config-controller', exit, fatal('bad: {"a":1}'));
    await expect(render.result).rejects.toMatchObject({
      code: 'InvalidConfig',
      message: 'step machine-config-controller exited with status 255: bad: […]',
    });
    expect(render.stages.at(-1)?.name).toBe('machine-config-controller');
  });

  it('asks once for the newest spec after a 500, and then fails with the log line', async () => {
    const { node, started } = await setUp();
    const { render, pod } = await started();
    const asked: unknown[] = [];
    node.setLog(pod, fatal("couldn't convert config", 'E'));
    await node.serve(pod, ({ headers }, response) => {
      asked.push(/version=([\d.]+)/.exec(headers.accept ?? '')?.[1]);
      response.writeHead(500).end();
    });
    await expect(render.result).rejects.toThrow("answered 500: couldn't convert config");
    expect(asked).toEqual(['3.2.0', '3.6.0']);
  });

  it('waits for the log of a server that answers before the kubelet has seen it start', async () => {
    const { node, started } = await setUp();
    const { render, pod } = await started();
    await node.serve(pod, (_, response) => response.writeHead(500).end());
    await expect.poll(node.refusedLogs).toBeGreaterThan(0);
    node.setLog(pod, fatal("couldn't convert config", 'E'));
    await expect(render.result).rejects.toMatchObject({ code: 'InvalidConfig' });
  });

  it('follows its pod while a server is slow to answer', async () => {
    const { node, started } = await setUp();
    const { render, pod } = await started();
    let asked = false;
    await node.serve(pod, () => (asked = true));
    await expect.poll(() => asked).toBe(true);
    await node.reach(pod, 'machine-config-server', { running: {} });
    await expect.poll(() => render.stages.at(-1)?.name).toBe('fetch');
    await node.pods.delete(pod.metadata.name);
    await expect(render.result).rejects.toMatchObject({ code: 'PodLost' });
  });

  it('trusts no certificate but that of its own pod', async () => {
    const { node, started, renderer } = await setUp();
    const { pod: first } = await started();
    const render = renderer.render(other());
    const second = await node.bind(await node.next());
    await node.serve({ ...second, spec: first.spec });
    await node.reach(second, 'machine-config-server', { running: {} });
    await expect
      .poll(() => render.stages.at(-1)?.detail)
      .toBe('machine-config-server has a certificate from an untrusted CA');
  });

  it('passes on a refusal by admission without the name of the pod', async () => {
    const { open } = await setUp();
    const { render } = await open({ template: { priorityClassName: 'absent' } });
    await expect(render().result).rejects.toMatchObject({
      code: 'Unschedulable',
      message: 'the pod was rejected: no PriorityClass with name absent was found',
    });
  });
});

describe('a release lookup', () => {
  it('is shared, outlives the render that began it, and is remembered', async () => {
    const { node, renderer } = await setUp();
    const first = renderer.render();
    const lookup = await node.next();
    const second = renderer.render(other());
    await expect.poll(() => second.stages.at(-1)?.overdue).toBe('Unschedulable');
    await first.cancel();
    await node.lookUp(imageReferences(), lookup);
    renderer.render();
    const names = [await node.next(), await node.next()].map(({ metadata }) => metadata.name);
    expect(names).toEqual(Array(2).fill(expect.stringMatching(/^pilotlight-render-\w+-1$/)));
  });

  it('ends with the last render that waits for it', async () => {
    const { node, renderer } = await setUp();
    const render = renderer.render();
    await node.next();
    await render.cancel();
    expect(await node.pods.list()).toEqual([]);
  });

  it('is repeated for a tag when the same input is rendered again', async () => {
    const { node, renderer } = await setUp();
    const plan = renderer.plan(source({ release: 'registry.test/release:4' }));
    for (const version of ['4.19.0', '4.19.1']) {
      const render = begin(plan);
      const lookup = await node.lookUp(imageReferences(version));
      expect(lookup.spec?.containers[0]?.imagePullPolicy).toBe('Always');
      const pod = await node.next();
      expect(pod.spec?.containers[0]?.command).toContain(`--payload-version=${version}`);
      await node.serve(await node.bind(pod));
      await render.result;
      await node.pods.delete(pod.metadata.name, { gracePeriodSeconds: 0 });
    }
  });

  it('is repeated for a tag after a failure that a new image may cure', async () => {
    const { node, renderer } = await setUp();
    const plan = renderer.plan(source({ release: 'registry.test/release:4' }));
    const { result } = begin(plan);
    await node.lookUp();
    const pod = await node.bind(await node.next());
    const absent = { waiting: { reason: 'ErrImagePull', message: 'not found' } };
    await node.reach(pod, 'feature-gates', absent);
    await expect(result).rejects.toMatchObject({ code: 'ImagePullFailed' });
    await node.pods.delete(pod.metadata.name, { gracePeriodSeconds: 0 });
    begin(plan);
    expect((await node.next()).metadata.name).toContain('lookup');
  });
});

describe('the pods of all renders', () => {
  it('do not include a lookup until the last pod of its own render has stopped', async () => {
    const { node, started, open, live, afterSomeLooks } = await setUp();
    const { render, pod } = await started();
    await render.cancel();
    (await open()).render();
    await afterSomeLooks();
    expect(await live()).toEqual([]);
    await node.report(pod, { phase: 'Failed' });
    await expect.poll(live).toHaveLength(1);
  });

  it('are given up at once if their name is taken by one that has no inputs', async () => {
    const { node, started, renderer, open, secrets, live } = await setUp();
    const { pod } = await started();
    renderer.crash();
    for (const { metadata } of await node.inputSecrets()) await secrets.delete(metadata.name);
    await node.pods.patch(pod.metadata.name, UNLISTED);
    const render = (await open()).render();
    await node.lookUp();
    await expect(render.result).rejects.toMatchObject({ code: 'PodLost' });
    expect(await live()).toEqual([]);
  });

  it('are removed if they appear long after their creation seemed to fail', async () => {
    const { node, renderer, open, live, account } = await setUp();
    const first = renderer.render();
    const { metadata, spec } = await node.next();
    await first.cancel();

    const { render, lead } = await open({ template: { priorityClassName: 'absent' } });
    await expect(render().result).rejects.toThrow('rejected');
    const secretLists = async () =>
      (await api().requests({ user: account.user, verb: 'list', resource: 'secrets' })).length;
    const before = await secretLists();
    lead();
    await waitUntil('a sweep', async () => (await secretLists()) > before);
    await node.pods.create({ metadata: { name: metadata.name, labels: metadata.labels }, spec });
    await expect.poll(live).toEqual([]);
  });

  it('do not include a new one until a finished one has stopped', async () => {
    const { node, started, renderer, live, afterSomeLooks } = await setUp();
    const { render, pod } = await started();
    await render.cancel();
    renderer.render(other());
    await afterSomeLooks();
    expect(await live()).toEqual([]);
    await node.report(pod, { phase: 'Failed' });
    await expect.poll(live).toHaveLength(1);
  });

  it('include a retry, under the next number, beside a pod that never stops', async () => {
    const { node, started, renderer } = await setUp();
    const { render, pod } = await started();
    await node.pods.delete(pod.metadata.name);
    await expect(render.result).rejects.toMatchObject({ code: 'PodLost' });
    renderer.render();
    expect((await node.next()).metadata.name).toBe(pod.metadata.name.replace(/1$/, '2'));
  });

  it('are adopted after a crash, with their certificates and with no lookup', async () => {
    const { node, started, renderer, open } = await setUp();
    const { pod } = await started();
    renderer.crash();
    const render = (await open()).render();
    await node.serve(pod);
    expect(String((await render.result).bytes)).toBe(PAYLOAD);
    expect(await node.inputSecrets()).toEqual([]);
  });

  it('are adopted when their name turns out to be taken', async () => {
    const { node, started, renderer, open } = await setUp();
    const { pod } = await started();
    renderer.crash();
    await node.pods.patch(pod.metadata.name, UNLISTED);
    const render = (await open()).render();
    await node.lookUp();
    await node.serve(pod);
    expect(String((await render.result).bytes)).toBe(PAYLOAD);
    expect(await node.pods.list()).toHaveLength(1);
  });

  it.each(['lack their inputs', 'have other settings'])('are replaced if they %s', async (flaw) => {
    const { node, started, renderer, open, secrets, live } = await setUp();
    await started();
    renderer.crash();
    const lacking = flaw === 'lack their inputs';
    if (lacking)
      for (const { metadata } of await node.inputSecrets()) await secrets.delete(metadata.name);
    (await open({ template: lacking ? {} : { nodeSelector: { a: 'b' } } })).render();
    await expect.poll(live).toEqual([]);
  });

  it('are removed after a crash if no render wants them', async () => {
    const { node, started, renderer, open, live } = await setUp();
    await started();
    renderer.crash();
    (await open()).lead();
    await expect.poll(async () => [await live(), await node.inputSecrets()]).toEqual([[], []]);
  });
});
