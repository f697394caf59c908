import { X509Certificate } from 'node:crypto';
import { isWildcard, localUrl } from '../base/host.ts';
import type { CheckInEndpoint } from '../check-in/service.ts';
import type { Endpoint } from '../http/admin/tokens.ts';
import type { CredentialStore } from '../pools/store.ts';
import type { Settings } from '../settings/serve.ts';
import { certificateFromFiles, readCaBundle } from '../tls/from-files.ts';
import { NEW_CA_ADVICE, selfMadeCertificate } from '../tls/self-made.ts';
import type { ServingCertificate } from '../tls/serving-certificate.ts';
import type { Shared } from './shared.ts';

export interface Tls {
  /** Undefined with `--no-tls`. */
  certificate: ServingCertificate | undefined;
  /** Gives the URL and CA for user data, from the URL that the node listener is bound to. */
  endpoint(boundUrl: string): Endpoint;
  checkInEndpoint: CheckInEndpoint;
}

/** Loads the serving certificate from files, or issues one from the store's self-made CA. */
export async function setUpTls(
  settings: Settings,
  credentials: CredentialStore,
  { tasks, metrics, log }: Shared,
  signal: AbortSignal,
): Promise<Tls> {
  const { certFile, keyFile, caFile, noTls, publicUrl } = settings;
  // Without `--cert-file`, `--ca-file` holds the CA of a proxy in front of this server.
  const proxyCa = caFile && !certFile ? await readCaBundle(caFile) : undefined;

  let certificate: ServingCertificate | undefined;
  let caExpiry: Date | undefined;
  if (certFile && keyFile) {
    certificate = await certificateFromFiles({ certFile, keyFile, caFile, log, signal });
  } else if (!noTls) {
    const bound = [settings.addr.host, settings.adminAddr.host].filter((host) => !isWildcard(host));
    const authority = await credentials.authority(tasks.createAuthority);
    caExpiry = new Date(new X509Certificate(authority.cert).validTo);
    certificate = await selfMadeCertificate({
      authority,
      hosts: [publicUrl?.hostname ?? [], settings.certHosts ?? [], bound].flat(),
      issue: tasks.issueServingCertificate,
      log,
      signal,
    });
  }
  if (certificate) {
    const help = 'When the serving certificate expires.';
    metrics.gauge('certificate_expiry_timestamp_seconds', help, () => certificate.expiresAt / 1000);
  }

  const protocol = publicUrl?.protocol ?? (certificate ? 'https:' : 'http:');
  const ca = (): string | undefined =>
    protocol === 'https:' ? (proxyCa ?? certificate?.ca) : undefined;

  function endpoint(boundUrl: string): Endpoint {
    const url = publicUrl ?? new URL(localUrl(boundUrl));
    const secure = url.protocol === 'https:';
    const warnings = [];
    if (!publicUrl) {
      warnings.push(
        `user data points at ${url.origin}; set --public-url to where nodes reach this server`,
      );
    }
    if (secure && certificate && !proxyCa && !certificate.covers(url.hostname)) {
      warnings.push(
        `the serving certificate does not cover ${url.hostname}, so nodes will refuse it`,
      );
    }
    if (secure && !proxyCa && caExpiry && caExpiry.getTime() < Date.now()) {
      warnings.push(
        `the self-made CA expired at ${caExpiry.toISOString()}, so nodes will refuse it; ${NEW_CA_ADVICE}`,
      );
    }
    if (!secure && certificate) warnings.push('--public-url is http, but this server speaks TLS');
    return { url: url.href, ca: ca(), warnings };
  }
  return { certificate, endpoint, checkInEndpoint: { publicUrl, protocol, ca } };
}
