import { resolve } from 'node:path';
import { printable } from '../base/escape.ts';
import { localUrl } from '../base/host.ts';
import type { Store } from '../pools/store.ts';
import type { Settings } from '../settings/serve.ts';
import { ADMIN_TOKEN, CA_CERT } from '../stores/directory/credentials.ts';

type Urls = Record<'nodes' | 'admin' | 'metrics', string>;

/** Greets a person at a terminal with commands that work when pasted, from any directory. */
export function welcome(settings: Settings, store: Store, urls: Urls, adminToken: string): void {
  const pool = store.index
    .pools()
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .find(({ keyring, source }) => keyring.current && source.kind !== 'missing');
  const selfMadeCa = settings.certFile ? undefined : resolve(settings.stateDir, CA_CERT);
  const caFile = settings.noTls ? undefined : (selfMadeCa ?? settings.caFile);
  const fetch = [
    'curl --retry 10',
    ...(caFile ? [`--cacert ${shellQuote(resolve(caFile))}`] : []),
    `-H ${shellQuote(`Authorization: Bearer ${pool?.keyring.current?.secret ?? ''}`)}`,
    shellQuote(`${localUrl(urls.nodes)}/ignition`),
  ];
  const tokenFile = resolve(settings.adminTokenFile ?? `${settings.stateDir}/${ADMIN_TOKEN}`);

  const lines = [
    '',
    ...(pool
      ? [`Pilotlight is up. Fetch pool "${pool.name}" as a node would:`, '', `  ${fetch.join(' ')}`]
      : ['Pilotlight is up, with no pools. Each subfolder of --pools is one.']),
    '',
    // A browser sends no fragment to the server, or to a proxy that might log it.
    `  Status     ${localUrl(urls.admin)}/#token=${encodeURIComponent(adminToken)}`,
    `  Health     ${localUrl(urls.metrics)}/healthz`,
    `  Metrics    ${localUrl(urls.metrics)}/metrics`,
    `  Admin API  ${localUrl(urls.admin)}/api/v1/pools (token in ${tokenFile})`,
    '',
  ];
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

function shellQuote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
