import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { causeOf } from '../base/system-errors.ts';
import { formatBundle, parseBundle } from '../ignition/user-data.ts';
import {
  type Credentials,
  ReloadableCertificate,
  type ServingCertificate,
} from './serving-certificate.ts';

export interface FileOptions {
  certFile: string;
  keyFile: string;
  caFile?: string;
  log: Logger;
  /** Ends the reloading. */
  signal: AbortSignal;
}

/** One read of a file. `setting` is its flag and path, for messages. */
type Reading = { setting: string } & ({ text: string } | { problem: string });

interface Snapshot {
  cert: Reading;
  key: Reading;
  ca: Reading | undefined;
}

/** Reading, unlike watching, sees through any chain of symlinks and works on any file system. */
const READ_EVERY_MS = 1000;
/** A change counts once it has stood this long, so that half of an update is not taken for all. */
const SETTLE_MS = 250;

/** The identity in the given files, following them as they change. Rejects with `BadSetting`. */
export async function certificateFromFiles(options: FileOptions): Promise<ServingCertificate> {
  const snapshot = await readSnapshot(options);
  const identity = new ReloadableCertificate(toCredentials(snapshot));
  warnIfNodesWouldRefuse(identity, options.log);
  void follow(identity, snapshot, options);
  return identity;
}

/** The certificates of `--ca-file`, without whatever else it holds. Rejects with `BadSetting`. */
export async function readCaBundle(file: string): Promise<string> {
  return parse(await read('--ca-file', file), cleanBundle);
}

async function follow(identity: ReloadableCertificate, seen: Snapshot, options: FileOptions) {
  const { log, signal } = options;
  const waited = (ms: number) => sleep(ms, true, { signal, ref: false }).catch(() => false);

  while (await waited(READ_EVERY_MS)) {
    const snapshot = await readSnapshot(options);
    if (isDeepStrictEqual(snapshot, seen)) continue;
    if (!(await waited(SETTLE_MS))) return;
    if (!isDeepStrictEqual(snapshot, await readSnapshot(options))) continue;

    seen = snapshot;
    try {
      identity.replace(toCredentials(snapshot));
      log.info({ expiresAt: new Date(identity.expiresAt) }, 'certificate reloaded');
      warnIfNodesWouldRefuse(identity, log);
    } catch (error) {
      log.error({ reason: messageOf(error) }, 'certificate not reloaded, keeping the old one');
    }
  }
}

async function readSnapshot({ certFile, keyFile, caFile }: FileOptions): Promise<Snapshot> {
  return {
    cert: await read('--cert-file', certFile),
    key: await read('--key-file', keyFile),
    ca: caFile === undefined ? undefined : await read('--ca-file', caFile),
  };
}

async function read(flag: string, file: string): Promise<Reading> {
  const setting = `${flag} ${file}`;
  try {
    return { setting, text: await readFile(file, 'utf8') };
  } catch (error) {
    return { setting, problem: `cannot be read: ${causeOf(error)}` };
  }
}

function parse<T>(reading: Reading, parser: (text: string) => T): T {
  if ('problem' in reading) throw badFile(reading, reading.problem);
  try {
    return parser(reading.text);
  } catch (error) {
    throw badFile(reading, messageOf(error));
  }
}

function badFile({ setting }: Reading, problem: string): PilotlightError {
  return new PilotlightError('BadSetting', `${setting}: ${problem}`);
}

function toCredentials({ cert, key, ca }: Snapshot): Credentials {
  const chain = parse(cert, parseBundle);
  const privateKey = parse(key, parseKey);
  if (!chain[0].checkPrivateKey(privateKey)) {
    throw badFile(key, `not the key of the first certificate in ${cert.setting}`);
  }
  const pair = {
    cert: formatBundle(chain),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
  // OpenSSL has objections of its own, such as a short key. They must not surface in a listener.
  parse(cert, () => createSecureContext(pair));
  return { pair, ca: ca && parse(ca, cleanBundle) };
}

function cleanBundle(pem: string): string {
  return formatBundle(parseBundle(pem));
}

function parseKey(pem: string): KeyObject {
  try {
    return createPrivateKey(pem);
  } catch (cause) {
    const encrypted = pem.includes('ENCRYPTED');
    throw new Error(encrypted ? 'the key has a passphrase' : 'no PEM private key found', { cause });
  }
}

/** Only warnings: a proxy in front may present another certificate, and our clock may be wrong. */
function warnIfNodesWouldRefuse({ pair, ca, expiresAt }: ServingCertificate, log: Logger): void {
  if (expiresAt < Date.now()) {
    log.warn({ expiresAt: new Date(expiresAt) }, 'the certificate in --cert-file has expired');
  }
  if (ca !== undefined && !leadsTo(parseBundle(pair.cert), parseBundle(ca))) {
    log.warn('no certificate in --ca-file signed the chain in --cert-file');
  }
}

function leadsTo(chain: X509Certificate[], roots: X509Certificate[]): boolean {
  return chain.some((link) =>
    roots.some((root) => link.raw.equals(root.raw) || link.verify(root.publicKey)),
  );
}
