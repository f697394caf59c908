import { fileURLToPath } from 'node:url';
import { Child, type Command } from '../test/support/child.ts';
import { cleanEnv } from '../test/support/cli.ts';
import { freePort } from '../test/support/ports.ts';
import { programPath } from '../test/support/programs.ts';
import { waitUntil } from '../test/support/wait-until.ts';
import type { FetchRequest, Target } from './client.ts';
import type { Fixture } from './fixture.ts';

/** A server to compare with. It serves the folder `www` with no token, log or metric. */
export interface Baseline {
  child: Child;
  target: Target;
}

/** Starts nginx as a single process, with its own TLS defaults. */
export async function startNginx(fixture: Fixture, probe: FetchRequest): Promise<Baseline> {
  const port = await freePort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  const config = fixture.write(
    'nginx.conf',
    `daemon off; master_process off; pid nginx.pid;
    events { worker_connections 8192; }
    http {
      access_log off;
      ${temporary.map((name) => `${name}_temp_path ${name};`).join(' ')}
      server {
        listen 127.0.0.1:${port} ssl backlog=8192;
        ssl_protocols TLSv1.3;
        ssl_certificate ${fixture.certFile};
        ssl_certificate_key ${fixture.keyFile};
        root www;
      }
    }`,
  );
  const nginx = await programPath('nginx');
  return start(fixture, [nginx, '-p', fixture.dir, '-c', config, '-e', 'stderr'], port, probe);
}

export async function startBareFastify(fixture: Fixture, probe: FetchRequest): Promise<Baseline> {
  const port = await freePort();
  const script = fileURLToPath(new URL('bare-fastify.js', import.meta.url));
  return start(
    fixture,
    [process.execPath, script, `${port}`, fixture.certFile, fixture.keyFile],
    port,
    probe,
  );
}

async function start(
  fixture: Fixture,
  command: Command,
  port: number,
  probe: FetchRequest,
): Promise<Baseline> {
  const child = new Child(command, { cwd: fixture.dir, env: cleanEnv() });
  fixture.whenDone(() => child.kill());
  const target = fixture.target(`https://127.0.0.1:${port}`);
  const serves = async () => (await target.fetch(probe)) === 'served';
  await waitUntil('a first answer', serves, { [command[0]]: child });
  return { child, target };
}
