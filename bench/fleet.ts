import { checkInConfig } from '../src/check-in/unit.ts';
import { fillSlots } from '../src/delivery/slots.ts';
import { overlayPayload } from '../src/ignition/overlay/merge.ts';
import { IGNITION_HEADERS, type ServerProcess } from '../test/support/server-process.ts';
import { CHECK_IN_ENV, credentialRange, isCredential } from './check-in.ts';
import { type FetchRequest, inParallel } from './client.ts';
import type { Fixture } from './fixture.ts';

/** Gives each machine two small files. */
export const TEMPLATE = `variant: fcos
version: 1.4.0
storage:
  files:
    - path: /etc/address
      mode: 0600
      contents:
        source: data:,address%3D{{ .name }}.example.test
    - path: /etc/motd
      contents:
        inline: This machine is in the pool {{ .pool }}.
`;

/** All names have one length, and so have all bodies. */
export const nameOf = (node: number) => `node-${String(node).padStart(4, '0')}`;

/** Writes a pool `worker` with the template, and an inventory of its machines. */
export function writeFleet(fixture: Fixture, folder: string, payload: Buffer, size: number): void {
  const rows = Array.from({ length: size }, (_, node) => `${nameOf(node)},worker\n`);
  fixture.write(`${folder}/worker/a.ign`, payload);
  fixture.write(`${folder}/worker/b.bu.tpl`, TEMPLATE);
  fixture.write(`${folder}/machines.csv`, `name,pool\n${rows.join('')}`);
}

export async function mintTokens(
  server: ServerProcess,
  count: number,
  requestOf: (name: string) => [route: string, body: object, ...unknown[]],
): Promise<string[]> {
  const tokens: string[] = [];
  await inParallel(count, 16, async (node) => {
    const [route, body] = requestOf(nameOf(node));
    const { status, json, text } = await server.api(`POST ${route}`, body);
    if (status !== 201) throw new Error(`no token: ${text}`);
    tokens[node] = json.token;
  });
  return tokens;
}

/**
 * Returns a request for each machine of a pool with check-in, which accepts only that machine's
 * body and puts its credential in `credentials`. The expected body comes from the full merge.
 */
export async function machineRequests(
  server: ServerProcess,
  payload: Buffer,
  credentials: string[],
): Promise<FetchRequest[]> {
  const tokens = await mintTokens(server, credentials.length, (name) => [
    `/machines/${name}/tokens`,
    {},
  ]);
  const { bytes: sample } = await server.fetch(tokens[0], { headers: IGNITION_HEADERS });
  const credentialAt = credentialRange(sample);
  const name = nameOf(0);
  const { payload: merged = [] } = overlayPayload(
    payload,
    {
      machine: { name, variables: { name, pool: 'worker' } },
      extra: checkInConfig(undefined).config,
    },
    [{ name: 'b.bu.tpl', bytes: Buffer.from(TEMPLATE) }],
  );
  const text = fillSlots(Buffer.from(merged).toString('latin1'), {
    url: `${CHECK_IN_ENV.PILOTLIGHT_PUBLIC_URL}/check-in`,
    credential: sample.toString('latin1', credentialAt.start, credentialAt.end),
  });
  const body = Buffer.from(text, 'latin1');
  const namesAt = [...text.matchAll(new RegExp(name, 'g'))].map(({ index: start }) => ({
    start,
    end: start + name.length,
  }));

  const ranges = [credentialAt, ...namesAt];
  return tokens.map((token, node) => {
    const accepts = ([credential, ...names]: string[]) => {
      credentials[node] = credential;
      return isCredential(credential) && names.every((found) => found === nameOf(node));
    };
    return { token, body, varying: { ranges, accepts } };
  });
}
