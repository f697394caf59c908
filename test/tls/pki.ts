import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { onTestFinished } from 'vitest';
import type { KeyPair } from '../../src/pools/store.ts';
import { createAuthority, issueServingCertificate } from '../../src/tls/issue.ts';
import { run } from '../support/child.ts';
import { programPath } from '../support/programs.ts';
import { scratchDir } from '../support/scratch.ts';
import { startUpstream } from '../support/upstream.ts';

export const DAY_MS = 86_400_000;

/** A serving pair from a new CA. */
export async function newChain(hosts = ['127.0.0.1']) {
  const authority = await createAuthority();
  return { authority, ca: authority.cert, pair: await issueServingCertificate(authority, hosts) };
}

/** A serving pair for loopback, with its chain: a root signed `intermediate`, which signed `leaf`. */
export async function newLongChain() {
  const cwd = scratchDir();
  const openssl = await programPath('openssl');
  async function issue(name: string, extension: string, issuer?: string) {
    const key = '-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes';
    const signer = issuer ? ` -CA ${issuer}.crt -CAkey ${issuer}.key` : '';
    const files = `-keyout ${name}.key -out ${name}.crt`;
    const args = `req -x509 ${key} -subj /CN=${name} -addext ${extension} ${files}${signer}`;
    await run([openssl, ...args.split(' ')], { cwd });
    return readFileSync(join(cwd, `${name}.crt`), 'utf8');
  }
  await issue('root', 'keyUsage=keyCertSign');
  const intermediate = await issue('intermediate', 'keyUsage=keyCertSign', 'root');
  const leaf = await issue('leaf', 'subjectAltName=IP:127.0.0.1', 'intermediate');
  const key = readFileSync(join(cwd, 'leaf.key'), 'utf8');
  return { intermediate, leaf, pair: { cert: leaf + intermediate, key } };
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
