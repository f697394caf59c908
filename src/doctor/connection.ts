import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { formatDuration } from '../base/duration.ts';
import { bareHost, isLoopback } from '../base/host.ts';
import { unlessAborted } from '../base/wait.ts';
import { handshake } from './handshake.ts';
import type { PointerConfig } from './pointer.ts';
import { portOf } from '../net/no-proxy.ts';
import { proxyAuthorization } from './proxy.ts';
import { codeOf, ok, StepFailure, type StepResult } from './steps.ts';

/** Runs the DNS, TCP and TLS steps. Returns a connection that a node would send its token on. */
export async function* connect(
  pointer: PointerConfig,
  timeoutMs: number,
): AsyncGenerator<StepResult, Socket> {
  const { url, proxy } = pointer;
  const hop = proxy ?? url;
  const host = bareHost(hop.hostname);
  const prefix = proxy ? 'the proxy ' : '';

  const addresses = await resolveHost(host, prefix, timeoutMs);
  const found = `${prefix}${host} is ${isIP(host) ? 'an address' : addresses.join(', ')}`;
  const local = `${found}, on loopback: a node on another machine would reach only itself`;
  yield addresses.every(isLoopback)
    ? { step: 'DNS', result: 'warn', text: local }
    : ok('DNS', found);

  let socket = await dial(addresses, hop, prefix, timeoutMs);
  if (proxy?.protocol === 'https:') [socket] = await handshake(socket, proxy, pointer, timeoutMs);
  if (proxy && url.protocol === 'https:') await tunnel(socket, url, proxy, timeoutMs);
  yield ok('TCP', `connected to ${hostPort(url)}${proxy ? ` through ${hostPort(proxy)}` : ''}`);

  if (url.protocol === 'http:') {
    yield { step: 'TLS', result: 'warn', text: 'none: the token and the payload go in the clear' };
    return socket;
  }
  const [secured, text] = await handshake(socket, url, pointer, timeoutMs);
  yield ok('TLS', text);
  return secured;
}

/** Opens another connection with the same checks, but does not report the steps. */
export async function reconnect(pointer: PointerConfig, timeoutMs: number): Promise<Socket> {
  const steps = connect(pointer, timeoutMs);
  for (;;) {
    const next = await steps.next();
    if (next.done) return next.value;
  }
}

async function resolveHost(host: string, prefix: string, timeoutMs: number): Promise<string[]> {
  try {
    const found = await unlessAborted(lookup(host, { all: true }), AbortSignal.timeout(timeoutMs));
    return found.map(({ address }) => address);
  } catch (error) {
    if (['ETIMEDOUT', 'EAI_AGAIN'].includes(codeOf(error))) {
      const fix = 'Check the DNS servers that this network hands out, and the route to them.';
      throw new StepFailure('DNS', `no DNS server gave an answer for ${prefix}${host}`, fix);
    }
    const setting = prefix ? 'the proxy' : '--public-url';
    const fix = `Add a DNS record for it, or correct ${setting} and make new user data.`;
    throw new StepFailure('DNS', `${prefix}${host} does not resolve`, fix);
  }
}

/** Tries the addresses in order, each for an equal share of the timeout. */
async function dial(addresses: string[], hop: URL, prefix: string, timeoutMs: number) {
  const codes: string[] = [];
  for (const host of addresses) {
    // The socket's next user handles its errors. Until then, none may crash the process.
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
  const target = prefix + hostPort(hop);
  if (codes.includes('ECONNREFUSED')) {
    const fix = `Check that it runs, and listens on that address and port${prefix ? '' : ' (--addr)'}.`;
    throw new StepFailure('TCP', `${target} refused the connection`, fix);
  }
  const cause = codes.includes('ETIMEDOUT')
    ? `${target} did not answer within ${formatDuration(timeoutMs)}`
    : `${target} cannot be reached (${codes.join(', ')})`;
  const fix = 'Check the route, firewalls and load balancer on the way to it.';
  throw new StepFailure('TCP', cause, fix);
}

async function tunnel(socket: Socket, url: URL, proxy: URL, timeoutMs: number): Promise<void> {
  const sent = request({
    method: 'CONNECT',
    path: hostPort(url),
    headers: { host: hostPort(url), ...proxyAuthorization(proxy) },
    createConnection: () => socket,
  }).on('error', () => undefined);
  let outcome: string;
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    const [response] = (await once(sent.end(), 'connect', { signal })) as [IncomingMessage];
    if (response.statusCode === 200) return;
    outcome = `it answered ${response.statusCode ?? 'nothing'}`;
  } catch (error) {
    outcome = codeOf(error);
  }
  socket.destroy();
  const cause = `the proxy ${hostPort(proxy)} opened no tunnel to ${hostPort(url)} (${outcome})`;
  const fix = outcome.endsWith('407')
    ? "Put a user and password that it accepts in the proxy's URL."
    : 'Let the proxy resolve and reach that host and port, or put the host in noProxy.';
  throw new StepFailure('TCP', cause, fix);
}

function hostPort(url: URL): string {
  return `${url.hostname}:${portOf(url)}`;
}
