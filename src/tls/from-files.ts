import { createPrivateKey, type KeyObject, type X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { causeOf } from '../base/system-errors.ts';
import { formatBundle, parseBundle } from '../ignition/user-data.ts';
import type { KeyPair } from '../pools/store.ts';
import { ServingCertificate } from './serving-certificate.ts';

export interface FileOptions {
  certFile: string;
  keyFile: string;
  caFile?: string;
  log: Logger;
  /** Ends the reloading. */
  signal: AbortSignal;
}

/** The result of reading a file. `setting` is its flag and path, for messages. */
type FileRead = { setting: string } & ({ text: string } | { problem: string });

interface Snapshot {
  cert: FileRead;
  key: FileRead;
  ca: FileRead | undefined;
}

/** Polling, unlike watching, sees through any chain of symlinks and works on any file system. */
const READ_EVERY_MS = 1000;
/** Changed files must stay the same for this long, so that a partial update is not loaded. */
const SETTLE_MS = 250;

/** Loads the certificate, and reloads it as its files change. Rejects with `BadSetting`. */
export async function certificateFromFiles(options: FileOptions): Promise<ServingCertificate> {
  const snapshot = await readSnapshot(options);
  const certificate = new ServingCertificate(...parseSnapshot(snapshot));
  warnIfNodesWouldRefuse(certificate, options.log);
  void reloadOnChange(certificate, snapshot, options);
  return certificate;
}

/** Reads the certificates of `--ca-file`, and drops anything else. Rejects with `BadSetting`. */
export async function readCaBundle(file: string): Promise<string> {
  return parse(await read('--ca-file', file), cleanBundle);
}

async function reloadOnChange(
  certificate: ServingCertificate,
  seen: Snapshot,
  options: FileOptions,
) {
  const { log, signal } = options;
  const waited = (ms: number) => sleep(ms, true, { signal, ref: false }).catch(() => false);

  while (await waited(READ_EVERY_MS)) {
    const snapshot = await readSnapshot(options);
    if (isDeepStrictEqual(snapshot, seen)) continue;
    if (!(await waited(SETTLE_MS))) return;
    if (!isDeepStrictEqual(snapshot, await readSnapshot(options))) continue;

    seen = snapshot;
    try {
      certificate.replace(...parseSnapshot(snapshot));
      log.info({ expiresAt: new Date(certificate.expiresAt) }, 'certificate reloaded');
      warnIfNodesWouldRefuse(certificate, log);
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

async function read(flag: string, file: string): Promise<FileRead> {
  const setting = `${flag} ${file}`;
  try {
    return { setting, text: await readFile(file, 'utf8') };
  } catch (error) {
    return { setting, problem: `cannot be read: ${causeOf(error)}` };
  }
}

function parse<T>(file: FileRead, parser: (text: string) => T): T {
  if ('problem' in file) throw badFile(file, file.problem);
  try {
    return parser(file.text);
  } catch (error) {
    throw badFile(file, messageOf(error));
  }
}

function badFile({ setting }: FileRead, problem: string): PilotlightError {
  return new PilotlightError('BadSetting', `${setting}: ${problem}`);
}

function parseSnapshot({ cert, key, ca }: Snapshot): [pair: KeyPair, ca: string | undefined] {
  const chain = parse(cert, parseBundle);
  const privateKey = parse(key, parseKey);
  if (!chain[0].checkPrivateKey(privateKey)) {
    throw badFile(key, `not the key of the first certificate in ${cert.setting}`);
  }
  const pair = {
    cert: formatBundle(chain),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
  // OpenSSL has more checks, such as key length, which must fail here and not in a listener.
  parse(cert, () => createSecureContext(pair));
  return [pair, ca && parse(ca, cleanBundle)];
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

/** Only warns, as a proxy in front may present another certificate, or the clock may be wrong. */
function warnIfNodesWouldRefuse({ pair, ca, expiresAt }: ServingCertificate, log: Logger): void {
  if (expiresAt < Date.now()) {
    log.warn({ expiresAt: new Date(expiresAt) }, 'the certificate in --cert-file has expired');
  }
  if (ca !== undefined && !chainsTo(parseBundle(pair.cert), parseBundle(ca))) {
    log.warn('no certificate in --ca-file signed the chain in --cert-file');
  }
}

function chainsTo(chain: X509Certificate[], roots: X509Certificate[]): boolean {
  return chain.some((link) =>
    roots.some((root) => link.raw.equals(root.raw) || link.verify(root.publicKey)),
  );
}
