import { X509Certificate } from 'node:crypto';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import type { KeyPair } from '../pools/store.ts';
import { ServingCertificate } from './serving-certificate.ts';

export interface SelfMadeOptions {
  authority: KeyPair;
  /** Names and addresses to cover besides loopback. */
  hosts: string[];
  issue: (authority: KeyPair, hosts: string[]) => Promise<KeyPair>;
  log: Logger;
  /** Ends the renewals. */
  signal: AbortSignal;
}

export const NEW_CA_ADVICE =
  "if this server's clock is right, stop it, delete tls/ in the state directory or Secret " +
  'pilotlight-ca, start it again, and hand out new user data';

const LOOPBACK = ['localhost', '127.0.0.1', '::1'];
/** Polling the clock, unlike one long timer, notices a clock jump or a suspended host. */
const CHECK_EVERY_MS = 60_000;
/** Certificates last a year, and are renewed with 270 days left, as node clocks may run ahead. */
const RENEW_WITH_MS_LEFT = 270 * 86_400_000;

/** Issues a serving certificate from Pilotlight's own CA. It lives in memory and renews itself. */
export async function selfMadeCertificate(options: SelfMadeOptions): Promise<ServingCertificate> {
  const { authority, issue, log, signal } = options;
  const hosts = [...new Set([...options.hosts, ...LOOPBACK])];
  const caExpiry = new Date(new X509Certificate(authority.cert).validTo);

  async function issuePair(): Promise<KeyPair> {
    if (caExpiry.getTime() - Date.now() < RENEW_WITH_MS_LEFT) {
      log.warn(
        { expiresAt: caExpiry, advice: NEW_CA_ADVICE },
        'the self-made CA has expired or soon will',
      );
    }
    return issue(authority, hosts);
  }

  const certificate = new ServingCertificate(await issuePair(), authority.cert);

  // Renewals may overlap, so one that hangs blocks none. Each gives a valid certificate.
  async function renew(): Promise<void> {
    try {
      const pair = await issuePair();
      if (signal.aborted) return;
      certificate.replace(pair, authority.cert);
      log.info({ expiresAt: new Date(certificate.expiresAt) }, 'certificate renewed');
    } catch (error) {
      if (signal.aborted) return;
      const expiresAt = new Date(certificate.expiresAt);
      log.error({ reason: messageOf(error), expiresAt }, 'certificate not renewed');
    }
  }

  if (!signal.aborted) {
    const timer = setInterval(() => {
      if (certificate.expiresAt - Date.now() < RENEW_WITH_MS_LEFT) void renew();
    }, CHECK_EVERY_MS).unref();
    signal.addEventListener('abort', () => clearInterval(timer), { once: true });
  }
  return certificate;
}
