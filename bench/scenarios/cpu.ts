import { gzipSync } from 'node:zlib';
import { IGNITION_HEADERS } from '../../test/support/server-process.ts';
import { buildRelease } from '../../test/upgrade/release.ts';
import { startBareFastify, startNginx } from '../baselines.ts';
import { CHECK_IN_ENV, credentialRange, isCredential } from '../check-in.ts';
import type { FetchRequest } from '../client.ts';
import type { Fixture } from '../fixture.ts';
import { type Cost, costPerFetch } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { amount, marked, table } from '../report.ts';

const RATIOS: [server: string, against: string, limit?: number][] = [
  ['Pilotlight', 'nginx', 1.25],
  ['Pilotlight 0.1.0', 'nginx'],
  ['Bare Fastify', 'nginx'],
  ['Pilotlight', 'Pilotlight 0.1.0', 1.05],
  ['Pilotlight', 'Bare Fastify', 1.15],
  ['Pilotlight with check-in', 'Pilotlight', 1.1],
];

/** Compares the CPU per fetch with the release's, and with two servers that only send the bytes. */
export async function cpu(fixture: Fixture): Promise<void> {
  const payload = workerPayload();
  const forms = [
    { token: 'unused', path: '/ignition', body: payload },
    { token: 'unused', path: '/ignition.gz', body: gzipSync(payload) },
  ];
  for (const { path, body } of forms) fixture.write(`www${path}`, body);
  fixture.write('check-in/worker/pool.yaml', 'checkIn: true\n');

  const start = async (folder: string, env?: NodeJS.ProcessEnv) => {
    fixture.write(`${folder}/worker/a.ign`, payload);
    const server = await fixture.launch(folder, env).listening();
    await server.until('worker');
    const token = await server.token('worker');
    const requests: FetchRequest[] = [];
    for (const form of forms) {
      const { bytes } = await server.fetch(token, { path: form.path, headers: IGNITION_HEADERS });
      requests.push({ ...form, token, ...(folder === 'check-in' && withCredential(bytes)) });
    }
    return { child: server.child, target: fixture.target(server.urls.nodes), requests };
  };
  const servers = {
    Pilotlight: await start('current'),
    'Pilotlight with check-in': await start('check-in', CHECK_IN_ENV),
    'Pilotlight 0.1.0': await start('release', (await buildRelease()).env),
    nginx: { ...(await startNginx(fixture, forms[0])), requests: forms },
    'Bare Fastify': { ...(await startBareFastify(fixture, forms[0])), requests: forms },
  };

  const costs: Cost[][] = [];
  for (const form of forms.keys()) {
    const candidates = Object.values(servers).map((server) => ({
      ...server,
      requestOf: () => server.requests[form],
    }));
    costs.push(await costPerFetch(candidates));
  }
  report(Object.keys(servers), costs);
}

/** Expects a body like `sample`, but for its credential and the checksum of a gzipped one. */
function withCredential(sample: Buffer): Pick<FetchRequest, 'body' | 'varying'> {
  const ranges = [credentialRange(sample)];
  const isGzipped = sample[0] === 0x1f;
  if (isGzipped) ranges.push({ start: sample.length - 8, end: sample.length - 4 });
  return { body: sample, varying: { ranges, accepts: ([text]) => isCredential(text) } };
}

function report(names: string[], costsByForm: Cost[][]): void {
  const costsOf = (name: string) => costsByForm.map((costs) => costs[names.indexOf(name)]);
  table(
    ['Server', 'Plain', 'Fetches/s', 'Gzipped', 'Fetches/s'],
    names.map((name) => [
      name,
      ...costsOf(name).flatMap(({ cpuMs, perSecond }) => [amount(cpuMs, 'ms'), amount(perSecond)]),
    ]),
  );
  table(
    ['Ratio', 'Target', 'Plain', 'Gzipped'],
    RATIOS.map(([server, against, limit]) => [
      `${server} to ${against}`,
      limit ? `At most ${limit}` : 'None',
      ...costsOf(server)
        .map(({ cpuMs }, form) => cpuMs / costsOf(against)[form].cpuMs)
        .map((ratio) => (limit ? marked(ratio, limit) : amount(ratio))),
    ]),
  );
}
