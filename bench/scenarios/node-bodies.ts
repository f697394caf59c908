import { gunzipSync, gzipSync } from 'node:zlib';
import type { Overlay } from '../../src/ignition/overlay/fragment.ts';
import { overlayPayload } from '../../src/ignition/overlay/merge.ts';
import type { ServerProcess } from '../../test/support/server-process.ts';
import type { FetchRequest, Target } from '../client.ts';
import type { Fixture } from '../fixture.ts';
import { mintTokens, nameOf, TEMPLATE, writeFleet } from '../fleet.ts';
import { costPerFetch, memoryMiB, processCpuSeconds, untilIdle } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const NODES = 1000;
/** The client keeps each gzipped body that it expects, so fewer nodes fetch those. */
const GZIP_NODES = 100;

function configOf(name: string) {
  const files = ['/etc/address', '/etc/motd'].map((path) => ({
    path,
    contents: { source: `data:,${name}` },
  }));
  return { ignition: { version: '3.2.0' }, storage: { files } };
}

/** The kinds of node with a body of their own: how one gets its token, and what it adds. */
const KINDS: Record<string, (name: string) => [route: string, body: object, overlay: Overlay]> = {
  machine: (name) => [
    `/machines/${name}/tokens`,
    {},
    { machine: { name, variables: { name, pool: 'worker' } } },
  ],
  'own config': (name) => [
    '/pools/worker/tokens',
    { hostname: name, config: configOf(name) },
    { hostname: name, config: JSON.stringify(configOf(name)) },
  ],
};

/** Compares the CPU per fetch of nodes that have a body of their own with that of the shared one. */
export async function nodeBodies(fixture: Fixture): Promise<void> {
  const payload = workerPayload();
  writeFleet(fixture, 'pools', payload, NODES);
  let server = await fixture.launch('pools').listening();
  await server.until('worker');
  const token = await server.token('worker');
  const plain: Record<string, (index: number) => FetchRequest> = {
    shared: () => ({ token, body: payload }),
  };
  for (const kind of Object.keys(KINDS)) plain[kind] = await enrol(server, kind, payload);

  // Each kind starts on a new server, so its figure includes the index, the templates and the warm-up.
  const firsts: number[] = [];
  for (const requestOf of Object.values(plain)) {
    await server.stop();
    server = await fixture.launch('pools').listening();
    await server.until('worker');
    firsts.push(await firstFetchesMs(server, fixture.target(server.urls.nodes), requestOf));
  }
  report('First', Object.keys(plain), firsts);

  const shared: FetchRequest = { token, path: '/ignition.gz', body: gzipSync(payload) };
  const gzipped: (typeof plain)[string][] = [() => shared];
  for (const kind of Object.keys(KINDS)) gzipped.push(await gzipRequests(server, plain[kind]));
  const target = fixture.target(server.urls.nodes);
  for (const [form, kinds] of Object.entries({ Plain: Object.values(plain), Gzipped: gzipped })) {
    const candidates = kinds.map((requestOf) => ({ child: server.child, target, requestOf }));
    const costs = (await costPerFetch(candidates, 10)).map(({ cpuMs }) => cpuMs);
    report(form, Object.keys(plain), costs);
  }
  for (const [at, [kind, requestOf]] of Object.entries(plain).entries()) {
    const crowd = target.fetchMany(3 * NODES, requestOf);
    const began = performance.now();
    fixture.write(`pools/other-${at}/a.ign`, workerPayload(kind));
    await server.until(`other-${at}`);
    figure(`A new pool is ready in a crowd, ${kind}`, (performance.now() - began) / 1000, 's');
    await crowd;
  }
  figure('Peak RSS', memoryMiB(server.child, 'VmHWM'), 'MiB');
}

/** Makes a token for each node. What each must get comes from the full merge, not from the server. */
async function enrol(server: ServerProcess, kind: string, payload: Buffer) {
  const tokens = await mintTokens(server, NODES, KINDS[kind]);
  const templates = [{ name: 'b.bu.tpl', bytes: Buffer.from(TEMPLATE) }];
  const [, , overlay] = KINDS[kind](nameOf(0));
  const sample = Buffer.from(overlayPayload(payload, overlay, templates).payload ?? []);
  const places = [...sample.toString('latin1').matchAll(new RegExp(nameOf(0), 'g'))];
  return (index: number): FetchRequest => {
    const body = Buffer.from(sample);
    for (const place of places) body.write(nameOf(index % NODES), place.index);
    return { token: tokens[index % NODES], body };
  };
}

async function firstFetchesMs(
  server: ServerProcess,
  target: Target,
  requestOf: (index: number) => FetchRequest,
): Promise<number> {
  // A server that has just started is still checking its machines.
  await untilIdle(server.child);
  const before = processCpuSeconds(server.child);
  await target.fetchMany(NODES, requestOf);
  return ((processCpuSeconds(server.child) - before) * 1000) / NODES;
}

async function gzipRequests(server: ServerProcess, plainOf: (index: number) => FetchRequest) {
  const path = '/ignition.gz';
  const requests: FetchRequest[] = [];
  for (let node = 0; node < GZIP_NODES; node++) {
    const { token, body } = plainOf(node);
    const { bytes } = await server.fetch(token, { path });
    if (!gunzipSync(bytes).equals(body)) throw new Error('a gzipped body is wrong');
    requests.push({ token, path, body: bytes });
  }
  return (index: number) => requests[index % GZIP_NODES];
}

function report(form: string, kinds: string[], cpuMs: number[]): void {
  for (const [at, kind] of kinds.entries())
    figure(`${form}: CPU per fetch, ${kind}`, cpuMs[at], 'ms');
  for (const [at, kind] of kinds.entries()) {
    if (at > 0) atMost(2, `${form}: ${kind} against shared`, cpuMs[at] / cpuMs[0], '×');
  }
}
