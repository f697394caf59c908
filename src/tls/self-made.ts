import { X509Certificate } from 'node:crypto';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import type { KeyPair } from '../pools/store.ts';
import {
  type Credentials,
  ReloadableCertificate,
  type ServingCertificate,
} from './serving-certificate.ts';

export interface SelfMadeOptions {
  authority: KeyPair;
  /** Names and addresses to cover beside loopback. */
  hosts: string[];
  issue: (authority: KeyPair, hosts: string[]) => Promise<KeyPair>;
  log: Logger;
  /** Ends the renewals. */
  signal: AbortSignal;
}

const LOOPBACK = ['localhost', '127.0.0.1', '::1'];
/** Looking at the clock this often, unlike one long timer, notices a jump or a suspended host. */
const CHECK_EVERY_MS = 60_000;
/** Of a year. Renewing early leaves room for nodes whose clocks run ahead. */
const RENEW_WITH_MS_LEFT = 270 * 86_400_000;

/** A serving certificate from Pilotlight's own CA. It lives in memory and renews itself. */
export async function selfMadeCertificate(options: SelfMadeOptions): Promise<ServingCertificate> {
  const { authority, issue, log, signal } = options;
  const hosts = [...new Set([...options.hosts, ...LOOPBACK])];
  const authorityEnd = new Date(new X509Certificate(authority.cert).validTo);

  async function issueCredentials(): Promise<Credentials> {
    if (authorityEnd.getTime() - Date.now() < RENEW_WITH_MS_LEFT) {
      log.warn({ expiresAt: authorityEnd }, 'the self-made CA has expired or soon will');
    }
    return { pair: await issue(authority, hosts), ca: authority.cert };
  }

  const identity = new ReloadableCertificate(await issueCredentials());

  // An attempt that hangs does not hold up the next: whichever lands last is as good.
  async function renew(): Promise<void> {
    try {
      const credentials = await issueCredentials();
      if (signal.aborted) return;
      identity.replace(credentials);
      log.info({ expiresAt: new Date(identity.expiresAt) }, 'certificate renewed');
    } catch (error) {
      if (signal.aborted) return;
      const expiresAt = new Date(identity.expiresAt);
      log.error({ reason: messageOf(error), expiresAt }, 'certificate not renewed');
    }
  }

  if (!signal.aborted) {
    const timer = setInterval(() => {
      if (identity.expiresAt - Date.now() < RENEW_WITH_MS_LEFT) void renew();
    }, CHECK_EVERY_MS).unref();
    signal.addEventListener('abort', () => clearInterval(timer), { once: true });
  }
  return identity;
}
