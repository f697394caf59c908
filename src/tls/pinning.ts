import { X509Certificate } from 'node:crypto';
import type { checkServerIdentity, ConnectionOptions } from 'node:tls';

/** Trusts these certificates whatever their issuers and names. `checkOther` judges any other. */
export function pinnedTo(
  certs: string[],
  checkOther: typeof checkServerIdentity,
): ConnectionOptions {
  const fingerprints = certs.map((pem) => new X509Certificate(pem).fingerprint256);
  return {
    ca: certs,
    allowPartialTrustChain: true,
    checkServerIdentity: (host, presented) =>
      fingerprints.includes(presented.fingerprint256) ? undefined : checkOther(host, presented),
  };
}
