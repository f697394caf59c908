import { createPrivateKey } from 'node:crypto';
import { readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, vi } from 'vitest';
import { certificateFromFiles, readCaBundle } from '../../src/tls/from-files.ts';
import { issueServingCertificate } from '../../src/tls/issue.ts';
import { run } from '../support/child.ts';
import { captureLog } from '../support/log.ts';
import { findPrograms } from '../support/programs.ts';
import { scratchDir, writeFiles } from '../support/scratch.ts';
import { handshake, newChain, testController } from './pki.ts';

const programs = await findPrograms('openssl');
const first = await newChain();
const second = await newChain(['127.0.0.1', 'new.example.test']);

const filesOf = ({ pair, ca }: typeof first) => ({
  'tls.crt': pair.cert,
  'tls.key': pair.key,
  'ca.crt': ca,
});
const NAMES = Object.keys(filesOf(first));
const folderWith = (changes: Record<string, string> = {}) =>
  writeFiles(scratchDir(), { ...filesOf(first), ...changes });

async function start(dir: string) {
  const { log, lines } = captureLog();
  const controller = testController();
  const certificate = await certificateFromFiles({
    certFile: join(dir, 'tls.crt'),
    keyFile: join(dir, 'tls.key'),
    caFile: join(dir, 'ca.crt'),
    log,
    signal: controller.signal,
  });
  const changed = vi.fn();
  certificate.subscribe(changed);
  return { certificate, lines, changed, controller };
}

/** Resolves after a round of reads, as shown by another certificate that sees a change. */
async function aRoundOfReads() {
  const dir = folderWith();
  const { changed } = await start(dir);
  writeFiles(dir, filesOf(second));
  await expect.poll(() => changed).toHaveBeenCalled();
}

describe('a certificate from files', () => {
  it('serves the given pair', async () => {
    const { certificate, lines } = await start(folderWith());
    expect(await handshake(certificate.pair, certificate.ca)).toBe(first.pair.cert);
    expect(lines).toEqual([]);
  });

  it('takes key and certificate from one file, and has no CA unless one is named', async () => {
    const dir = folderWith({ 'both.pem': first.pair.key + first.pair.cert });
    const file = join(dir, 'both.pem');
    const { signal } = testController();
    const { log } = captureLog();
    const certificate = await certificateFromFiles({ certFile: file, keyFile: file, log, signal });
    expect(certificate.pair).toEqual(first.pair);
    expect(certificate.ca).toBeUndefined();
  });

  const encrypted = createPrivateKey(first.pair.key)
    .export({ type: 'pkcs8', format: 'pem', cipher: 'aes-128-cbc', passphrase: 'secret' })
    .toString();

  it.each([
    ['--cert-file', 'tls.crt', 'no PEM certificate found', first.pair.key],
    ['--cert-file', 'tls.crt', 'certificate 2 is damaged', first.pair.cert + first.ca.slice(0, 99)],
    ['--key-file', 'tls.key', 'no PEM private key found', first.pair.cert],
    ['--key-file', 'tls.key', 'the key has a passphrase', encrypted],
    ['--key-file', 'tls.key', 'not the key of the first certificate', second.pair.key],
    ['--ca-file', 'ca.crt', 'no PEM certificate found', ''],
  ])('refuses to start: %s %s: %s', async (flag, name, problem, text) => {
    const dir = folderWith({ [name]: text });
    await expect(start(dir)).rejects.toMatchObject({
      code: 'BadSetting',
      message: expect.stringContaining(`${flag} ${join(dir, name)}: ${problem}`),
    });
  });

  it('warns of a CA that did not sign the certificate', async () => {
    const { lines } = await start(folderWith({ 'ca.crt': second.ca }));
    expect(lines).toMatchObject([{ msg: expect.stringContaining('no certificate in --ca-file') }]);
  });

  it('warns of an expired certificate', async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: Date.UTC(2001, 0) });
    const old = await issueServingCertificate(first.authority, ['localhost']).finally(() =>
      vi.useRealTimers(),
    );
    const { lines } = await start(folderWith(filesOf({ ...first, pair: old })));
    expect(lines).toMatchObject([{ msg: 'the certificate in --cert-file has expired' }]);
  });
});

describe('reloading', () => {
  async function expectSecondAfter(dir: string, update: () => void) {
    const { certificate, changed, lines } = await start(dir);
    update();
    await expect.poll(() => changed).toHaveBeenCalledOnce();
    expect(await handshake(certificate.pair, certificate.ca, 'new.example.test')).toBe(
      second.pair.cert,
    );
    expect(certificate.covers('new.example.test')).toBe(true);
    expect(lines).toMatchObject([{ msg: 'certificate reloaded' }]);
  }

  it('follows a write in place', async () => {
    const dir = folderWith();
    await expectSecondAfter(dir, () => writeFiles(dir, filesOf(second)));
  });

  it('follows a rename', async () => {
    const [dir, staged] = [folderWith(), folderWith(filesOf(second))];
    await expectSecondAfter(dir, () => {
      for (const name of NAMES) renameSync(join(staged, name), join(dir, name));
    });
  });

  it('follows the symlink swap of a mounted Secret', async () => {
    const dir = scratchDir();
    symlinkSync(folderWith(), join(dir, '..data'));
    for (const name of NAMES) symlinkSync(join('..data', name), join(dir, name));
    await expectSecondAfter(dir, () => {
      symlinkSync(folderWith(filesOf(second)), join(dir, '..data_tmp'));
      renameSync(join(dir, '..data_tmp'), join(dir, '..data'));
    });
  });

  it('keeps the old pair, with one log line per fault, until the files are valid', async () => {
    const dir = folderWith();
    const { certificate, changed, lines } = await start(dir);
    writeFiles(dir, { 'tls.crt': second.pair.cert });
    await expect.poll(() => lines).toHaveLength(1);
    await aRoundOfReads();
    rmSync(join(dir, 'tls.key'));
    await expect.poll(() => lines.at(-1)?.reason).toContain('cannot be read');
    expect(lines).toHaveLength(2);
    expect(lines[0]?.reason).toContain('not the key of');
    expect(await handshake(certificate.pair, certificate.ca)).toBe(first.pair.cert);

    writeFiles(dir, filesOf(second));
    await expect.poll(() => changed).toHaveBeenCalledOnce();
    expect(certificate.pair).toEqual(second.pair);
  });

  it('stops when its signal aborts', async () => {
    const dir = folderWith();
    const { certificate, controller } = await start(dir);
    controller.abort();
    writeFiles(dir, filesOf(second));
    await aRoundOfReads();
    expect(certificate.pair).toEqual(first.pair);
  });
});

describe.skipIf(!programs)('certificates made by OpenSSL', () => {
  function make(cwd: string, name: string, options: string) {
    const command = `req -x509 -nodes -subj /CN=${name} -out ${name}.crt -keyout ${name}.key`;
    return run([programs!.openssl, ...`${command} ${options}`.split(' ')], { cwd });
  }

  it('serves an RSA certificate with its intermediate', async () => {
    const dir = scratchDir();
    await make(dir, 'ca', '-newkey ed25519');
    await make(dir, 'middle', '-newkey ed25519 -CA ca.crt -CAkey ca.key');
    const name = '-addext subjectAltName=IP:127.0.0.1';
    await make(dir, 'tls', `-newkey rsa:2048 -CA middle.crt -CAkey middle.key ${name}`);
    const [leaf, middle] = ['tls', 'middle'].map((n) => readFileSync(`${dir}/${n}.crt`, 'utf8'));
    const { certificate, lines } = await start(writeFiles(dir, { 'tls.crt': `${leaf}${middle}` }));
    expect(await handshake(certificate.pair, certificate.ca)).toBe(leaf);
    expect(lines).toEqual([]);
  });

  it('refuses a key that is too short for TLS', async () => {
    const dir = folderWith();
    await make(dir, 'tls', '-newkey rsa:512');
    await expect(start(dir)).rejects.toThrow(/^--cert-file .*key too small/);
  });
});

describe('a CA bundle', () => {
  it('yields its certificates, and never a key that shares the file', async () => {
    const text = `# ours\n${first.ca}${first.authority.key}\n${second.ca}\n\n`;
    const dir = folderWith({ 'ca.crt': text });
    expect(await readCaBundle(join(dir, 'ca.crt'))).toBe(first.ca + second.ca);
    expect((await start(dir)).certificate.ca).toBe(first.ca + second.ca);
  });

  it('names the flag when it cannot be read', async () => {
    const file = join(scratchDir(), 'absent.crt');
    await expect(readCaBundle(file)).rejects.toMatchObject({
      code: 'BadSetting',
      message: `--ca-file ${file}: cannot be read: no such file or directory`,
    });
  });
});
