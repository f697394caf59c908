import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from './child.ts';
import { programPath } from './programs.ts';

/** PEM texts. */
export interface AdminCredentials {
  ca: string;
  cert: string;
  key: string;
}

/** Writes `ca`, `serving` and `admin` (each a `.crt` and a `.key`) and `tokens.key` into a folder. */
export async function makePki(dir: string, addresses: string[]): Promise<AdminCredentials> {
  const program = await programPath('openssl');
  // The machine's OpenSSL configuration would add certificate extensions.
  const env = { OPENSSL_CONF: '/dev/null' };
  const openssl = (...args: string[]) => run([program, ...args], { cwd: dir, env });
  const makeKey = (name: string) =>
    openssl('ecparam', '-name', 'prime256v1', '-genkey', '-noout', '-out', `${name}.key`);

  async function makeCertificate(name: string, subject: string, ...extensions: string[]) {
    await makeKey(name);
    await openssl(
      ...['req', '-x509', '-days', '30', '-subj', subject],
      ...['-key', `${name}.key`, '-out', `${name}.crt`],
      ...(name === 'ca' ? [] : ['-CA', 'ca.crt', '-CAkey', 'ca.key']),
      ...extensions.flatMap((extension) => ['-addext', extension]),
    );
  }

  const names = [...new Set(addresses)].map((address) => `IP:${address}`).join();
  await makeKey('tokens');
  await makeCertificate('ca', '/CN=test-ca', 'basicConstraints=critical,CA:TRUE');
  await makeCertificate('serving', '/CN=kube-apiserver', `subjectAltName=${names}`);
  await makeCertificate('admin', '/O=system:masters/CN=admin', 'extendedKeyUsage=clientAuth');

  const read = (file: string) => readFile(join(dir, file), 'utf8');
  return { ca: await read('ca.crt'), cert: await read('admin.crt'), key: await read('admin.key') };
}
