import { X509Certificate } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { createAuthority } from '../../src/tls/issue.ts';
import { ServingCertificate } from '../../src/tls/serving-certificate.ts';
import { run } from '../support/child.ts';
import { findPrograms } from '../support/programs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { DAY_MS, handshake, newChain } from './pki.ts';

const programs = await findPrograms('openssl');

describe('the self-made CA', () => {
  it('is a P-256 CA that lasts 20 years', async () => {
    const certificate = new X509Certificate((await createAuthority()).cert);
    expect(certificate.ca).toBe(true);
    expect(certificate.publicKey.asymmetricKeyDetails).toEqual({ namedCurve: 'prime256v1' });
    expect((Date.parse(certificate.validTo) - Date.now()) / (365.25 * DAY_MS)).toBeCloseTo(20, 1);
  });

  it('signs a certificate that is accepted for its own names only', async () => {
    const { pair, ca } = await newChain(['boot.example.test', '127.0.0.1']);
    expect(await handshake(pair, ca)).toBe(pair.cert);
    expect(await handshake(pair, ca, 'boot.example.test')).toBe(pair.cert);
    await expect(handshake(pair, ca, 'other.example.test')).rejects.toThrow(/altnames/);
  });

  it('is not mistaken for the CA of another installation, even in one bundle', async () => {
    const [ours, theirs] = [await newChain(), await newChain()];
    await expect(handshake(ours.pair, theirs.ca)).rejects.toThrow(/unable to verify/);
    expect(await handshake(ours.pair, theirs.ca + ours.ca)).toBe(ours.pair.cert);
  });

  it.each([
    ['Boot.Example.Test.', 'boot.example.test', 'example.test'],
    ['a-very-long-label.'.repeat(8) + 'test', 'a-very-long-label.'.repeat(8) + 'test', 'test'],
    ['192.0.2.7', '192.0.2.7', '192.0.2.8'],
    ['[2001:db8::7]', '2001:db8:0:0:0:0:0:7', '2001:db8::'],
    ['2001:db8::', '[2001:db8::]', '::'],
    ['2001:db8:1:2:3:4:5:6', '2001:db8:1:2:3:4:5:6', '2001:db8::6'],
    ['fe80::1%eth0', 'fe80::1', '::1'],
    ['::ffff:192.0.2.7', '[::ffff:c000:207]', '::ffff:c000:208'],
    ['*.example.test', 'boot.example.test', 'a.boot.example.test'],
    ['boot.example.test', 'BOOT.example.test.', 'Pilotlight'],
  ])('makes a certificate for %s that covers %s and not %s', async (host, covered, other) => {
    const identity = new ServingCertificate((await newChain([host])).pair, undefined);
    expect(identity.covers(covered)).toBe(true);
    expect(identity.covers(other)).toBe(false);
  });
});

describe.skipIf(!programs)('strict verification by OpenSSL', () => {
  async function verify(...options: string[]) {
    const { pair, ca } = await newChain(['boot.example.test', '2001:db8::7']);
    const cwd = writeFiles(scratchDir(), { 'ca.crt': ca, 'tls.crt': pair.cert });
    const strict = ['-x509_strict', '-check_ss_sig', '-purpose', 'sslserver', '-CAfile', 'ca.crt'];
    return run([programs!.openssl, 'verify', ...strict, ...options, 'tls.crt'], { cwd });
  }
  const inDays = (days: number) => String(Math.round((Date.now() + days * DAY_MS) / 1000));

  it.each([
    ['by name', '-verify_hostname', 'boot.example.test'],
    ['by IPv6 address', '-verify_ip', '2001:db8::7'],
    ['on a machine that believes it is 1970', '-attime', '5'],
    ['on a machine that is 360 days ahead', '-attime', inDays(360)],
  ])('passes %s', async (_, ...options) => {
    expect(await verify(...options)).toBe('tls.crt: OK\n');
  });

  it('fails once the year is over', async () => {
    await expect(verify('-attime', inDays(370))).rejects.toMatchObject({
      cause: expect.stringContaining('certificate has expired'),
    });
  });
});
