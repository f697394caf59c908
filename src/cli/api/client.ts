import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { tryParseJson } from '../../base/json.ts';
import { type ClientSettings, type Target, targetOf } from './connection.ts';
import { warn } from '../output.ts';

const TIMEOUT_MS = 30_000;

export type { ClientSettings };

export interface ApiCall {
  method?: 'GET' | 'POST' | 'DELETE';
  /** The segments under `/api/v1`, not yet escaped. */
  path: string[];
  query?: Record<string, string | boolean | undefined>;
  body?: object;
  /** What the user called each field, for an error that names it. */
  names?: Record<string, string | undefined>;
}

/** Calls the admin API and prints its warnings. Any failure is an error of one line. */
export async function callApi<Answer>(settings: ClientSettings, call: ApiCall): Promise<Answer> {
  const target = await targetOf(settings);
  const { server, origin } = target;
  const [response, body] = await send(urlOf(server, call), call, target).catch((error: unknown) => {
    const what = `cannot reach the admin API at ${server.origin}`;
    const hint = 'is the server running, and is --server right?';
    throw new PilotlightError('Unavailable', `${what}: ${causeOf(error)}; ${hint}`);
  });
  response.headersDistinct['pilotlight-warning']?.forEach(warn);

  const { statusCode = 0, headers } = response;
  if (statusCode === 204) return undefined as Answer;
  if (statusCode === 401) {
    throw new PilotlightError('Unauthorized', `the server refused the credential in ${origin}`);
  }
  const isJson = /^application\/(problem\+)?json/.test(headers['content-type'] ?? '');
  const answer = isJson ? tryParseJson(body) : undefined;
  if (!(answer instanceof Object)) {
    const what = `${server.origin} is not Pilotlight's admin listener (it answered ${statusCode})`;
    throw new PilotlightError('Unavailable', `${what}; check --server`);
  }
  if (statusCode < 300) return answer as Answer;
  const { detail = `the server answered ${statusCode}` } = answer as { detail?: string };
  throw new PilotlightError(
    statusCode === 503 ? 'Unavailable' : 'BadRequest',
    statusCode === 400 ? renameFields(detail, call) : detail,
  );
}

function renameFields(detail: string, { names = {} }: ApiCall): string {
  const given = new Map(Object.entries(names));
  return detail.replace(/(?<=^|; )\w+(?=:)/g, (field) => given.get(field) ?? field);
}

function urlOf(server: URL, { path, query = {} }: ApiCall): URL {
  const base = server.href.replace(/\/+$/, '');
  const url = new URL(`${base}/api/v1/${path.map(encodeURIComponent).join('/')}`);
  for (const [name, value] of Object.entries(query)) {
    if (value) url.searchParams.set(name, String(value));
  }
  return url;
}

async function send(
  url: URL,
  { method = 'GET', body }: ApiCall,
  { token, tls }: Target,
): Promise<[IncomingMessage, string]> {
  const request = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, {
    method,
    ...tls,
    headers: {
      authorization: `Bearer ${token}`,
      ...(body && { 'content-type': 'application/json' }),
    },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const [response] = (await once(request.end(body && JSON.stringify(body)), 'response')) as [
    IncomingMessage,
  ];
  return [response, await text(response)];
}

function causeOf(error: unknown): string {
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ECONNREFUSED') return 'connection refused';
  if (code === 'ABORT_ERR') return `no answer within ${TIMEOUT_MS / 1000} s`;
  if (code === 'EPROTO') return 'it does not speak TLS, so try http://';
  if (code === 'ECONNRESET') return 'it hung up, as a TLS listener does on http://';
  return /CERT|SIGNATURE/.test(code ?? '')
    ? `${messageOf(error)} (see --server-ca-file)`
    : messageOf(error);
}
