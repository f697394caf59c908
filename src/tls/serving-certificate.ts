import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { bareHost } from '../base/host.ts';
import type { KeyPair } from '../pools/store.ts';

/** Whether Ignition would accept the certificate for this name or address, bracketed or not. */
export function coversHost(certificate: X509Certificate, host: string): boolean {
  const name = bareHost(host);
  if (isIP(name)) return certificate.checkIP(name) !== undefined;
  // Go ignores the common name, and takes a wildcard only as a whole label.
  return certificate.checkHost(name, { subject: 'never', partialWildcards: false }) !== undefined;
}

/** What the listeners present, and what nodes are told to trust. Only `replace` changes either. */
export class ServingCertificate {
  pair: KeyPair;
  /** The CA for user data, in PEM. If it is undefined, nodes trust their system's CAs. */
  ca: string | undefined;
  #leaf: X509Certificate;
  readonly #listeners: (() => void)[] = [];

  constructor(pair: KeyPair, ca: string | undefined) {
    this.#leaf = new X509Certificate(pair.cert);
    this.pair = pair;
    this.ca = ca;
  }

  /** When the certificate expires, in milliseconds since the epoch. */
  get expiresAt(): number {
    return Date.parse(this.#leaf.validTo);
  }

  covers(host: string): boolean {
    return coversHost(this.#leaf, host);
  }

  /** Calls `listener` after each `replace`. */
  subscribe(listener: () => void): void {
    this.#listeners.push(listener);
  }

  replace(pair: KeyPair, ca: string | undefined): void {
    this.#leaf = new X509Certificate(pair.cert);
    this.pair = pair;
    this.ca = ca;
    for (const listener of this.#listeners) listener();
  }
}
