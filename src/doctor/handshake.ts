// Verifies certificates by the rules of Go's TLS client, which Ignition uses.
import type { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { connect, rootCertificates, type TLSSocket } from 'node:tls';
import { formatDuration } from '../base/duration.ts';
import { bareHost } from '../base/host.ts';
import { coversHost } from '../tls/serving-certificate.ts';
import type { PointerConfig } from './pointer.ts';
import { codeOf, StepFailure } from './steps.ts';

const NOT_TLS = /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/;
const UNKNOWN_ISSUER = /SELF_SIGNED|UNABLE_TO_|SIGNATURE_FAILURE/;

/** Starts TLS with `peer`. Throws unless a node would accept the certificate. */
export async function handshake(
  plain: Socket,
  peer: URL,
  pointer: PointerConfig,
  timeoutMs: number,
): Promise<[TLSSocket, description: string]> {
  const host = bareHost(peer.hostname);
  const socket = connect({
    socket: plain,
    servername: isIP(host) ? undefined : host,
    ca: [...rootCertificates, ...pointer.authorities],
    // Go trusts any certificate that it is given as a CA, even one that is not self-signed.
    allowPartialTrustChain: true,
    // The certificate is verified below, before anything is sent.
    rejectUnauthorized: false,
    checkServerIdentity: () => undefined,
  }).on('error', () => undefined);

  try {
    await once(socket, 'secureConnect', { signal: AbortSignal.timeout(timeoutMs) });
    const certificate = socket.getPeerX509Certificate();
    if (!certificate) throw new Error('no certificate');
    checkDates(certificate, host);
    checkName(certificate, host);
    if (!socket.authorized)
      throw trustFailure(String(socket.authorizationError), certificate, pointer);
    const until = formatDate(certificate.validTo);
    return [socket, `the certificate is trusted, covers ${host} and lasts until ${until}`];
  } catch (error) {
    socket.destroy();
    throw error instanceof StepFailure ? error : failedHandshake(codeOf(error), peer, timeoutMs);
  }
}

function checkDates({ validFrom, validTo }: X509Certificate, host: string): void {
  if (Date.now() > Date.parse(validTo)) {
    const fix = "Renew it. If that date is still to come, set this machine's clock.";
    const cause = `the certificate of ${host} expired on ${formatDate(validTo)}`;
    throw new StepFailure('TLS', cause, fix);
  }
  if (Date.now() < Date.parse(validFrom)) {
    const fix = "Check the clocks of this machine, the node and the certificate's issuer.";
    const cause = `the certificate of ${host} is not valid until ${formatDate(validFrom)}`;
    throw new StepFailure('TLS', cause, fix);
  }
}

function checkName(certificate: X509Certificate, host: string): void {
  if (coversHost(certificate, host)) return;
  const names = certificate.subjectAltName;
  throw new StepFailure(
    'TLS',
    names
      ? `the certificate does not cover ${host}, only ${names.slice(0, 300)}`
      : `the certificate has no alternative name for ${host}, and Ignition ignores the common name`,
    'Give the server that host in --public-url, or a --cert-file that names it.',
  );
}

function trustFailure(code: string, leaf: X509Certificate, pointer: PointerConfig): StepFailure {
  if (/EXPIRED|NOT_YET_VALID/.test(code)) {
    const cause = 'a CA above the certificate has expired, or is not yet valid';
    return new StepFailure('TLS', cause, 'Renew that CA, and give the node new user data.');
  }
  if (!UNKNOWN_ISSUER.test(code)) {
    const fix = 'Issue a certificate for server authentication, from a CA that may sign it.';
    return new StepFailure('TLS', `the certificate's chain is not valid (${code})`, fix);
  }
  const held = pointer.authorities.length > 0 ? 'another CA' : 'no CA';
  const name = (leaf.issuer as string | undefined)?.replaceAll('\n', ', ') ?? '';
  return new StepFailure(
    'TLS',
    `the certificate's issuer "${name}" is not trusted, and the user data holds ${held}`,
    pointer.hasRemoteAuthority
      ? 'The doctor fetches no CA from a URL. To check it, put it in the user data as a data: URL.'
      : 'Give the node new user data. With your own certificate, set --ca-file and put any intermediates in --cert-file.',
  );
}

function failedHandshake(code: string, { host }: URL, timeoutMs: number): StepFailure {
  if (NOT_TLS.test(code)) {
    const fix =
      'Check the port. A server with --no-tls needs a proxy that ends TLS, or an http URL.';
    return new StepFailure('TLS', `${host} does not speak TLS`, fix);
  }
  const cause =
    code === 'ETIMEDOUT'
      ? `${host} finished no handshake within ${formatDuration(timeoutMs)}`
      : `${host} broke off the handshake (${code})`;
  const fix =
    'Check that what listens there has a live backend, and takes TLS 1.2 or 1.3 without a client certificate.';
  return new StepFailure('TLS', cause, fix);
}

function formatDate(time: string): string {
  return new Date(time).toISOString().slice(0, 10);
}
