import { IGNITION_HEADERS } from '../../test/support/server-process.ts';
import type { FetchRequest } from '../client.ts';
import type { Fixture } from '../fixture.ts';
import { type Candidate, costPerFetch } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const FORMS = { Plain: '/ignition', Gzipped: '/ignition.gz' };

/** Compares the CPU per fetch with and without check-in, the writes of the node history included. */
export async function checkIn(fixture: Fixture): Promise<void> {
  const servers = [];
  for (const wanted of [false, true]) {
    fixture.write(`pools-${wanted}/worker/a.ign`, workerPayload());
    fixture.write(`pools-${wanted}/worker/pool.yaml`, `checkIn: ${wanted}\n`);
    const env = { PILOTLIGHT_PUBLIC_URL: 'https://127.0.0.1' };
    const server = await fixture.launch(`pools-${wanted}`, env).listening();
    await server.until('worker');
    servers.push(server);
  }

  for (const [form, path] of Object.entries(FORMS)) {
    const candidates: Candidate[] = [];
    for (const [withCheckIn, server] of servers.entries()) {
      const token = await server.token('worker');
      const { bytes: body } = await server.fetch(token, { path, headers: IGNITION_HEADERS });
      // Each fetch has a credential of its own, which is a signed JSON object in base64.
      const credentialAt = body.indexOf('eyJmZXRjaCI6');
      if (withCheckIn && credentialAt < 0) throw new Error('the body has no check-in credential');
      const request: FetchRequest = { token, path, body };
      if (credentialAt >= 0) request.comparedBytes = credentialAt;
      const target = fixture.target(server.urls.nodes);
      candidates.push({ child: server.child, target, requestOf: () => request });
    }
    const [without, added] = await costPerFetch(candidates);
    figure(`${form}: CPU per fetch`, without.meanCpuMs, 'ms');
    figure(`${form}: CPU per fetch with check-in`, added.meanCpuMs, 'ms');
    atMost(1.1, `${form}: with against without`, added.meanCpuMs / without.meanCpuMs, '×');
  }
}
