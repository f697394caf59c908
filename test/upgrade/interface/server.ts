import { call } from '../../support/http.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { probed } from './probe.ts';
import { openApiFacts } from './schema.ts';

/** Lists the routes of each listener of a server that runs with `PROBE_ENV`. */
export function routeFacts({ child, urls }: ServerProcess): string[] {
  const listeners = new Map(Object.entries(urls).map(([name, url]) => [new URL(url).port, name]));
  return probed(child.output, 'route').map((route) =>
    route.replace(/^\d+/, (port) => `${listeners.get(port)}:`),
  );
}

export async function apiFacts({ urls }: ServerProcess): Promise<string[]> {
  return openApiFacts((await call(`${urls.admin}/openapi.json`)).json);
}

/** Lists each metric's type, and each series with its labels. */
export async function metricFacts(server: ServerProcess): Promise<string[]> {
  const lines = (await server.metrics()).split('\n');
  return lines
    .filter((line) => line && !line.startsWith('# HELP'))
    .map((line) => (line.startsWith('#') ? line : line.slice(0, line.lastIndexOf(' '))));
}
