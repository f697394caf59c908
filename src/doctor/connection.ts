import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { formatDuration } from '../base/duration.ts';
import { bareHost, isLoopback } from '../base/host.ts';
import { unlessAborted } from '../base/wait.ts';
import { secure } from './handshake.ts';
import type { Pointer } from './pointer.ts';
import { portOf, proxyLogin } from './proxy.ts';
import { codeOf, ok, type Passed, StepFailure } from './steps.ts';

/** The DNS, TCP and TLS steps. Gives a connection that a node would trust with its token. */
export async function* connect(
  pointer: Pointer,
  timeoutMs: number,
): AsyncGenerator<Passed, Socket> {
  const { url, proxy } = pointer;
  const hop = proxy ?? url;
  const host = bareHost(hop.hostname);
  const role = proxy ? 'the proxy ' : '';

  const addresses = await resolve(host, role, timeoutMs);
  const found = `${role}${host} is ${isIP(host) ? 'an address' : addresses.join(', ')}`;
  const local = `${found}, on loopback: a node on another machine would reach only itself`;
  yield addresses.every(isLoopback)
    ? { step: 'DNS', result: 'warn', text: local }
    : ok('DNS', found);

  let socket = await dial(addresses, hop, role, timeoutMs);
  if (proxy?.protocol === 'https:') [socket] = await secure(socket, proxy, pointer, timeoutMs);
  if (proxy && url.protocol === 'https:') await tunnel(socket, url, proxy, timeoutMs);
  yield ok('TCP', `connected to ${placeOf(url)}${proxy ? ` through ${placeOf(proxy)}` : ''}`);

  if (url.protocol === 'http:') {
    yield { step: 'TLS', result: 'warn', text: 'none: the token and the payload go in the clear' };
    return socket;
  }
  const [secured, text] = await secure(socket, url, pointer, timeoutMs);
  yield ok('TLS', text);
  return secured;
}

/** Another connection, held to the same checks without a word about them. */
export async function reconnect(pointer: Pointer, timeoutMs: number): Promise<Socket> {
  const steps = connect(pointer, timeoutMs);
  for (;;) {
    const next = await steps.next();
    if (next.done) return next.value;
  }
}

async function resolve(host: string, role: string, timeoutMs: number): Promise<string[]> {
  try {
    const found = await unlessAborted(lookup(host, { all: true }), AbortSignal.timeout(timeoutMs));
    return found.map(({ address }) => address);
  } catch (error) {
    if (['ETIMEDOUT', 'EAI_AGAIN'].includes(codeOf(error))) {
      const fix = 'Check the DNS servers that this network hands out, and the route to them.';
      throw new StepFailure('DNS', `no DNS server gave an answer for ${role}${host}`, fix);
    }
    const setting = role ? 'the proxy' : '--public-url';
    const fix = `Add a DNS record for it, or correct ${setting} and make new user data.`;
    throw new StepFailure('DNS', `${role}${host} does not resolve`, fix);
  }
}

/** Tries each address in turn, for its share of the time. */
async function dial(addresses: string[], hop: URL, role: string, timeoutMs: number) {
  const codes: string[] = [];
  for (const host of addresses) {
    // Whoever uses the socket next hears of its errors. None may end the process in between.
    const socket = connectTcp({ host, port: portOf(hop) }).on('error', () => undefined);
    try {
      const signal = AbortSignal.timeout(Math.ceil(timeoutMs / addresses.length));
      await once(socket, 'connect', { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      codes.push(codeOf(error));
    }
  }
  const place = role + placeOf(hop);
  if (codes.includes('ECONNREFUSED')) {
    const fix = `Check that it runs, and listens on that address and port${role ? '' : ' (--addr)'}.`;
    throw new StepFailure('TCP', `${place} refused the connection`, fix);
  }
  const cause = codes.includes('ETIMEDOUT')
    ? `${place} did not answer within ${formatDuration(timeoutMs)}`
    : `${place} cannot be reached (${codes.join(', ')})`;
  throw new StepFailure(
    'TCP',
    cause,
    'Check the route, firewalls and load balancer on the way to it.',
  );
}

async function tunnel(socket: Socket, url: URL, proxy: URL, timeoutMs: number): Promise<void> {
  const asking = request({
    method: 'CONNECT',
    path: placeOf(url),
    headers: { host: placeOf(url), ...proxyLogin(proxy) },
    createConnection: () => socket,
  }).on('error', () => undefined);
  let outcome: string;
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    const [answer] = (await once(asking.end(), 'connect', { signal })) as [IncomingMessage];
    if (answer.statusCode === 200) return;
    outcome = `it answered ${answer.statusCode ?? 'nothing'}`;
  } catch (error) {
    outcome = codeOf(error);
  }
  socket.destroy();
  throw new StepFailure(
    'TCP',
    `the proxy ${placeOf(proxy)} opened no tunnel to ${placeOf(url)} (${outcome})`,
    outcome.endsWith('407')
      ? "Put a user and password that it accepts in the proxy's URL."
      : 'Let the proxy resolve and reach that host and port, or put the host in noProxy.',
  );
}

function placeOf(url: URL): string {
  return `${url.hostname}:${portOf(url)}`;
}
