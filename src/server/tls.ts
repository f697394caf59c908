import type { Logger } from 'pino';
import type { Endpoint } from '../http/admin/tokens.ts';
import type { Deferred } from '../ignition/engine.ts';
import type { Store } from '../pools/store.ts';
import type { Settings } from '../settings/serve.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Tasks } from '../threads/tasks.ts';
import { certificateFromFiles, readCaBundle } from '../tls/from-files.ts';
import { selfMadeCertificate } from '../tls/self-made.ts';
import type { ServingCertificate } from '../tls/serving-certificate.ts';

export interface Tls {
  /** Undefined with `--no-tls`. */
  identity: ServingCertificate | undefined;
  /** What user data says, given the URL that the node listener is bound to. */
  endpoint(boundUrl: string): Endpoint;
}

export async function setUpTls(
  settings: Settings,
  parts: { store: Store; tasks: Deferred<Tasks>; metrics: Metrics; log: Logger },
  signal: AbortSignal,
): Promise<Tls> {
  const { certFile, keyFile, caFile, noTls, publicUrl } = settings;
  const { store, tasks, metrics, log } = parts;
  // Without our own certificate files, `--ca-file` is that of a proxy in front.
  const proxyCa = caFile && !certFile ? await readCaBundle(caFile) : undefined;

  let identity: ServingCertificate | undefined;
  if (certFile && keyFile) {
    identity = await certificateFromFiles({ certFile, keyFile, caFile, log, signal });
  } else if (!noTls) {
    const bound = [settings.addr.host, settings.adminAddr.host].filter((host) => !isWildcard(host));
    identity = await selfMadeCertificate({
      authority: await store.credentials.authority(tasks.createAuthority),
      hosts: [publicUrl?.hostname ?? [], settings.certHosts ?? [], bound].flat(),
      issue: tasks.issueServingCertificate,
      log,
      signal,
    });
  }
  if (identity) followExpiry(identity, metrics);

  function endpoint(boundUrl: string): Endpoint {
    const url = publicUrl ?? new URL(reachable(boundUrl));
    const secure = url.protocol === 'https:';
    const warnings = [];
    if (!publicUrl) {
      warnings.push(
        `user data points at ${url.origin}; set --public-url to where nodes reach this server`,
      );
    }
    if (secure && identity && !proxyCa && !identity.covers(url.hostname)) {
      warnings.push(
        `the serving certificate does not cover ${url.hostname}, so nodes will refuse it`,
      );
    }
    if (!secure && identity) warnings.push('--public-url is http, but this server speaks TLS');
    return { url: url.href, ca: secure ? (proxyCa ?? identity?.ca) : undefined, warnings };
  }
  return { identity, endpoint };
}

function followExpiry(identity: ServingCertificate, metrics: Metrics): void {
  const help = 'When the serving certificate ends.';
  metrics.gauge('certificate_expiry_timestamp_seconds', help, () => identity.expiresAt / 1000);
}

/** The URL of a listener as this host can call it: loopback in place of "every interface". */
export function reachable(boundUrl: string): string {
  return boundUrl.replace('//0.0.0.0:', '//127.0.0.1:').replace('//[::]:', '//[::1]:');
}

function isWildcard(host: string): boolean {
  return host === '0.0.0.0' || host === '::';
}
