// Run by `helm test`, in the server's own image. Asks the Service what a node would ask.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { request } from 'node:https';
import process from 'node:process';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkServerIdentity } from 'node:tls';

const [service, publicHost, ...pools] = process.argv.slice(1);
const variable = `${service.toUpperCase().replaceAll('-', '_')}_SERVICE`;
const CA_FILE = '/check/ca.crt';

const connection = {
  host: process.env[`${variable}_HOST`],
  port: process.env[`${variable}_PORT`],
  ca: existsSync(CA_FILE) ? readFileSync(CA_FILE) : undefined,
  checkServerIdentity: (_address, certificate) => checkServerIdentity(publicHost, certificate),
  agent: false,
};

/** Waits out a 503 as a node does, until the pod's deadline. HEAD does not count as a boot. */
async function expectStatus(what, statuses, path, headers = {}) {
  const [{ statusCode }] = await once(
    request({ ...connection, method: 'HEAD', path, headers }).end(),
    'response',
  );
  process.stdout.write(`${what}: ${statusCode}\n`);
  if (statusCode === 503) {
    await sleep(2000);
    return expectStatus(what, statuses, path, headers);
  }
  if (!statuses.includes(statusCode)) throw new Error(`expected ${statuses.join(' or ')}`);
}

const bearer = (token) => ({ authorization: `Bearer ${token.trim()}` });

try {
  await expectStatus(`ready as ${publicHost}`, [200], '/readyz');
  await expectStatus('an unknown token', [401, 511], '/ignition', bearer('helm-test'));
  for (const pool of pools) {
    const token = readFileSync(`/check/tokens/${pool}`, 'utf8');
    await expectStatus(`pool ${pool}`, [200], '/ignition', bearer(token));
  }
} catch (error) {
  process.stderr.write(`failed: ${error.message}\n`);
  process.exitCode = 1;
}
