import { fileURLToPath } from 'node:url';
import { Child, type Command } from '../test/support/child.ts';
import { cleanEnv } from '../test/support/cli.ts';
import { freePort } from '../test/support/ports.ts';
import { programPath } from '../test/support/programs.ts';
import { waitUntil } from '../test/support/wait-until.ts';
import type { Order, Target } from './client.ts';
import type { Lab } from './lab.ts';

/** A server that hands out the files of the lab's folder `www`, with no token, log or metric. */
export interface Rival {
  child: Child;
  target: Target;
}

/** One process, with nginx's own defaults for TLS. */
export async function startNginx(lab: Lab, probe: Order): Promise<Rival> {
  const port = await freePort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
  const config = lab.write(
    'nginx.conf',
    `daemon off; master_process off; pid nginx.pid;
    events { worker_connections 4096; }
    http {
      access_log off;
      ${temporary.map((name) => `${name}_temp_path ${name};`).join(' ')}
      server {
        listen 127.0.0.1:${port} ssl backlog=4096;
        ssl_protocols TLSv1.3;
        ssl_certificate ${lab.certFile};
        ssl_certificate_key ${lab.keyFile};
        root www;
      }
    }`,
  );
  const nginx = await programPath('nginx');
  return start(lab, [nginx, '-p', lab.dir, '-c', config, '-e', 'stderr'], port, probe);
}

export async function startBareFastify(lab: Lab, probe: Order): Promise<Rival> {
  const port = await freePort();
  const script = fileURLToPath(new URL('bare-fastify.js', import.meta.url));
  return start(lab, [process.execPath, script, `${port}`, lab.certFile, lab.keyFile], port, probe);
}

async function start(lab: Lab, command: Command, port: number, probe: Order): Promise<Rival> {
  const child = new Child(command, { cwd: lab.dir, env: cleanEnv() });
  lab.whenDone(() => child.kill());
  const target = lab.target(`https://127.0.0.1:${port}`);
  const serves = async () => (await target.fetch(probe)) === 'served';
  await waitUntil('a first answer', serves, { [command[0]]: child });
  return { child, target };
}
