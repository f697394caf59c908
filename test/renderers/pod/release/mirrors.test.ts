import { describe, expect, it } from 'vitest';
import { parseMirrors } from '../../../../src/renderers/pod/release/image-names.ts';
import { ImageMirrors } from '../../../../src/renderers/pod/release/mirrors.ts';
import { useApiServer } from '../../../support/cluster.ts';
import { begin, imageReferences, newNamespace, source } from '../namespace.ts';
import { startFakeNode } from '../fake-node.ts';

const api = useApiServer();
const TAGGED = source({ release: 'registry.test/release:4' });

async function setUp(rules = 'registry.test=m.test,registry.test=n.test') {
  const { open, namespace } = await newNamespace(api());
  const node = await startFakeNode(api(), namespace);
  const renderer = await open({ mirrors: parseMirrors(rules) });

  /** Fails a pull in the next pod, and gives the image that the step wanted. */
  async function refuse(step: string, message = 'not found') {
    const pod = await node.bind(await node.next());
    await node.reach(pod, step, { waiting: { reason: 'ErrImagePull', message } });
    const { name } = pod.metadata;
    const now = async () => (await node.pods.list()).find((it) => it.metadata.name === name);
    await expect.poll(now).toHaveProperty('metadata.deletionTimestamp');
    await node.pods.delete(name, { gracePeriodSeconds: 0 });
    const { initContainers = [], containers = [] } = pod.spec ?? {};
    return [...initContainers, ...containers].find((it) => it.name === step)?.image;
  }
  return { node, renderer, open, refuse };
}

describe('OPENSHIFT_IMG_OVERRIDES', () => {
  it.each([
    ['', []],
    ['=', []],
    ['a.test=n.test,a.test=m.test,a.test=n.test', ['n.test/ocp/b:1', 'm.test/ocp/b:1']],
    ['a.test=m.test,a.test/ocp/b=n.test/c', ['n.test/c:1', 'm.test/ocp/b:1']],
    ['oops,=x.test,a.test=,a.test/oc=x.test,a.test=m.test,', ['m.test/ocp/b:1']],
  ])('of %j gives the mirrors %j', (text, names) => {
    expect(new ImageMirrors(parseMirrors(text)).mirrorsOf('a.test/ocp/b:1')).toEqual(names);
  });

  it('tries each mirror and then the original, names every failure, and starts over', async () => {
    const { renderer, refuse } = await setUp();
    const { result } = renderer.render(TAGGED);
    expect(await refuse('lookup')).toBe('m.test/release:4');
    expect(await refuse('lookup', '401 Unauthorized')).toBe('n.test/release:4');
    expect(await refuse('lookup', 'no such host')).toBe('registry.test/release:4');
    await expect(result).rejects.toMatchObject({
      code: 'ImagePullDenied',
      permanent: false,
      message: expect.stringMatching(/m\.test.*not found.*n\.test.*401.*registry\.test.*no such/),
    });
    renderer.render(TAGGED);
    expect(await refuse('lookup')).toBe('m.test/release:4');
  });

  it("finds each of a release's images by itself, and passes on the mirrored name", async () => {
    const { node, renderer, refuse } = await setUp();
    renderer.render(TAGGED);
    await refuse('lookup');
    await node.lookUp();
    await refuse('feature-gates');
    await refuse('machine-config-operator');
    await refuse('machine-config-operator');
    expect((await node.next()).spec?.initContainers?.slice(0, 2)).toMatchObject([
      { image: 'n.test/ocp/cluster-config-api:1' },
      {
        image: 'registry.test/ocp/machine-config-operator:1',
        command: expect.arrayContaining(['--release-image=n.test/release:4']),
      },
    ]);
  });

  it('changes the render key only of a release that it has a mirror for', async () => {
    const { renderer, open } = await setUp('registry.test/release=m.test/release');
    const direct = await open();
    expect(renderer.plan(TAGGED).key).not.toBe(direct.plan(TAGGED).key);
    expect(renderer.plan().key).toBe(direct.plan().key);
  });
});

describe('a requested render of a tag', () => {
  const REQUESTED = { requested: true };
  const other = { ...TAGGED, config: Buffer.from('# another pool') };

  it("does not use another pool's lookup, even one that is under way", async () => {
    const { node, renderer } = await setUp('');
    renderer.render(other);
    const earlier = await node.next();
    const { stages } = begin(renderer.plan(TAGGED), REQUESTED);
    await expect.poll(() => stages.at(-1)?.overdue).toBe('Unschedulable');
    await node.lookUp(imageReferences(), earlier);
    const names = [await node.next(), await node.next()].map(({ metadata }) => metadata.name);
    expect(names).toContainEqual(expect.stringContaining('lookup'));
  });

  it('does not adopt the pod that an earlier leader left', async () => {
    const { node, renderer, open } = await setUp('');
    renderer.render(TAGGED);
    await node.lookUp();
    await node.filesOf(await node.next());
    renderer.crash();
    begin((await open({ mirrors: [] })).plan(TAGGED), REQUESTED);
    expect((await node.next()).metadata.name).toContain('lookup');
  });
});
