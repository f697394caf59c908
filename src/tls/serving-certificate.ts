import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { bareHost } from '../base/host.ts';
import type { KeyPair } from '../pools/store.ts';

/** What the listeners present, and what nodes are told to trust. Both can change while serving. */
export interface ServingCertificate {
  readonly pair: KeyPair;
  /** PEM for user data. Undefined leaves nodes to their system's CAs. */
  readonly ca: string | undefined;
  /** When the serving certificate ends, in milliseconds since the epoch. */
  readonly expiresAt: number;
  /** Whether Ignition would accept the certificate for this name or address, bracketed or not. */
  covers(host: string): boolean;
  /** `listener` is called after each change. */
  subscribe(listener: () => void): void;
}

export interface Credentials {
  pair: KeyPair;
  ca: string | undefined;
}

/** An identity as its keeper sees it. */
export class ReloadableCertificate implements ServingCertificate {
  #credentials: Credentials;
  #certificate: X509Certificate;
  readonly #listeners: (() => void)[] = [];

  constructor(credentials: Credentials) {
    this.#certificate = new X509Certificate(credentials.pair.cert);
    this.#credentials = credentials;
  }

  get pair(): KeyPair {
    return this.#credentials.pair;
  }

  get ca(): string | undefined {
    return this.#credentials.ca;
  }

  get expiresAt(): number {
    return Date.parse(this.#certificate.validTo);
  }

  covers(host: string): boolean {
    const name = bareHost(host);
    // Go ignores the common name, and takes a wildcard only as a whole label.
    const match = isIP(name)
      ? this.#certificate.checkIP(name)
      : this.#certificate.checkHost(name, { subject: 'never', partialWildcards: false });
    return match !== undefined;
  }

  subscribe(listener: () => void): void {
    this.#listeners.push(listener);
  }

  replace(credentials: Credentials): void {
    this.#certificate = new X509Certificate(credentials.pair.cert);
    this.#credentials = credentials;
    for (const listener of this.#listeners) listener();
  }
}
