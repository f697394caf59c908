// @peculiar/x509 needs this loaded first.
import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { createPrivateKey, KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import type { KeyPair } from '../pools/store.ts';
import { bareHost } from '../base/host.ts';

const P256 = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const AUTHORITY_YEARS = 20;
const SERVING_YEARS = 1;
/** A machine with a dead clock battery boots in 1970, and fetches its config before any NTP. */
const NOT_BEFORE = new Date(0);
/** A clock that reads earlier than this is wrong, and the CA is never made a second time. */
const EARLIEST_NOW = Date.UTC(2026, 0);

/** Creates a CA with only what strict verifiers demand, since it goes on kernel command lines. */
export async function createAuthority(): Promise<KeyPair> {
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=Pilotlight CA',
    notBefore: NOT_BEFORE,
    notAfter: yearsAfter(Math.max(Date.now(), EARLIEST_NOW), AUTHORITY_YEARS),
    keys,
    signingAlgorithm: P256,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return toPem(certificate, keys.privateKey);
}

/** Issues a certificate with a new key for DNS names and IP addresses, from a self-made CA. */
export async function issueServingCertificate(
  authority: KeyPair,
  hosts: string[],
): Promise<KeyPair> {
  const issuer = new x509.X509Certificate(authority.cert);
  const issuerKey = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=Pilotlight',
    issuer: issuer.subjectName,
    notBefore: NOT_BEFORE,
    notAfter: yearsAfter(Date.now(), SERVING_YEARS),
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', issuerKey, P256, false, ['sign']),
    signingAlgorithm: P256,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([...new Set(hosts.map(bareHost))].map(toName)),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return toPem(certificate, keys.privateKey);
}

function toName(host: string): x509.JsonGeneralName {
  if (isIP(host) === 0) return { type: 'dns', value: host };
  // The library misreads the dotted tail of `::ffff:192.0.2.1`. A URL respells it in hex.
  const value = isIP(host) === 6 ? bareHost(new URL(`https://[${host}]`).hostname) : host;
  return { type: 'ip', value };
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(P256, true, ['sign', 'verify']);
}

function yearsAfter(time: number, years: number): Date {
  const date = new Date(time);
  date.setUTCFullYear(date.getUTCFullYear() + years);
  return date;
}

function toPem(certificate: x509.X509Certificate, key: webcrypto.CryptoKey): KeyPair {
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}
