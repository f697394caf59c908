import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { onTestFinished } from 'vitest';
import type { KeyPair } from '../../src/pools/store.ts';
import { createAuthority, issueServingCertificate } from '../../src/tls/issue.ts';
import { startUpstream } from '../support/upstream.ts';

export const DAY_MS = 86_400_000;

/** A serving pair from a new CA. */
export async function newChain(hosts = ['127.0.0.1']) {
  const authority = await createAuthority();
  return { authority, ca: authority.cert, pair: await issueServingCertificate(authority, hosts) };
}

/** Serves `pair` on loopback and connects, trusting only `ca`. Gives the certificate it was shown. */
export async function handshake(pair: KeyPair, ca: string | undefined, servername?: string) {
  const { url } = await startUpstream(() => {}, { tls: pair });
  const socket = connect({ host: '127.0.0.1', port: Number(new URL(url).port), ca, servername });
  try {
    await once(socket, 'secureConnect');
    return new X509Certificate(socket.getPeerCertificate().raw).toString();
  } finally {
    socket.destroy();
  }
}

/** Aborted when the test ends, if not before. */
export function testController() {
  const controller = new AbortController();
  onTestFinished(() => controller.abort());
  return controller;
}
