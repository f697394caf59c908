import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { run } from '../test/support/child.ts';
import { programPath } from '../test/support/programs.ts';
import { ServerProcess } from '../test/support/server-process.ts';
import { Target } from './client.ts';

/** The environment variables that the Dockerfile sets. */
export const IMAGE_ENV: Record<string, string> = Object.fromEntries(
  [...readFileSync('Dockerfile', 'utf8').matchAll(/^ENV (\w+)="?(.*?)"?$/gm)].map(
    ([, name, value]) => [name, value],
  ),
);

/** One scenario's scratch folder, with the RSA-2048 certificate that every server presents. */
export class Fixture {
  readonly dir = mkdtempSync(join(tmpdir(), 'pilotlight-bench-'));
  readonly certFile = join(this.dir, 'tls.crt');
  readonly keyFile = join(this.dir, 'tls.key');
  readonly #cleanUps: (() => unknown)[] = [];

  static async open(): Promise<Fixture> {
    const fixture = new Fixture();
    await run([
      await programPath('openssl'),
      ...['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '1', '-subj', '/CN=bench'],
      ...[
        '-addext',
        'subjectAltName=IP:127.0.0.1',
        '-keyout',
        fixture.keyFile,
        '-out',
        fixture.certFile,
      ],
    ]);
    fixture.write('admin-token', crypto.randomUUID());
    return fixture;
  }

  /** Gives the file's full path. */
  write(name: string, content: string | Buffer): string {
    const path = join(this.dir, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  /** Starts Pilotlight as the image does. `store` is a folder of pools here, or flags. */
  launch(store: string | string[], env: NodeJS.ProcessEnv = {}): ServerProcess {
    const args = [
      ...(Array.isArray(store) ? store : ['--pools', store, '--state-dir', `${store}-state`]),
      ...['--cert-file', this.certFile, '--key-file', this.keyFile],
      ...['--admin-token-file', 'admin-token'],
    ];
    const server = new ServerProcess(args, { cwd: this.dir, env: { ...IMAGE_ENV, ...env } });
    server.adminToken = readFileSync(join(this.dir, 'admin-token'), 'utf8');
    server.ca = readFileSync(this.certFile, 'utf8');
    this.whenDone(() => server.child.kill());
    return server;
  }

  target(url: string): Target {
    return new Target(Number(new URL(url).port), readFileSync(this.certFile));
  }

  whenDone(step: () => unknown): void {
    this.#cleanUps.push(step);
  }

  async close(): Promise<void> {
    for (const step of this.#cleanUps.reverse()) await step();
    rmSync(this.dir, { recursive: true, force: true });
  }
}
