import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { tryParseJson } from '../../base/json.ts';
import { API_PREFIX } from '../../http/admin/route.ts';
import { warn } from '../output.ts';
import { type ClientSettings, type Connection, resolveConnection } from './connection.ts';

const TIMEOUT_MS = 30_000;

export interface ApiCall {
  method?: 'GET' | 'POST' | 'DELETE';
  /** The segments under `/api/v1`, not yet escaped. */
  path: string[];
  query?: Record<string, string | boolean | undefined>;
  body?: object;
  /** The flag or file that each field came from, which an error names in place of the field. */
  names?: Record<string, string | undefined>;
}

/** The admin API has answered with a problem. */
export class ApiError extends PilotlightError {
  readonly status: number;

  constructor(status: number, message: string) {
    super(status === 503 ? 'Unavailable' : 'BadRequest', message);
    this.status = status;
  }
}

/** Calls the admin API and prints its warnings. Any failure is an error of one line. */
export async function callApi<Answer>(settings: ClientSettings, call: ApiCall): Promise<Answer> {
  const connection = await resolveConnection(settings);
  const { server, origin } = connection;
  const [response, body] = await send(urlOf(server, call), call, connection).catch(
    (error: unknown) => {
      const what = `cannot reach the admin API at ${server.origin}`;
      const hint = 'is the server running, and is --server right?';
      throw new PilotlightError('Unavailable', `${what}: ${describeFailure(error)}; ${hint}`);
    },
  );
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
  throw new ApiError(statusCode, statusCode === 400 ? renameFields(detail, call) : detail);
}

function renameFields(detail: string, { names = {} }: ApiCall): string {
  const given = new Map(Object.entries(names));
  return detail.replace(/(?<=^|; )\w+(?=:)/g, (field) => given.get(field) ?? field);
}

function urlOf(server: URL, { path, query = {} }: ApiCall): URL {
  const base = server.href.replace(/\/+$/, '');
  const url = new URL(`${base}${API_PREFIX}/${path.map(encodeURIComponent).join('/')}`);
  for (const [name, value] of Object.entries(query)) {
    if (value) url.searchParams.set(name, String(value));
  }
  return url;
}

async function send(
  url: URL,
  { method = 'GET', body }: ApiCall,
  { token, tls }: Connection,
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
  request.end(body && JSON.stringify(body));
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  return [response, await text(response)];
}

function describeFailure(error: unknown): string {
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ECONNREFUSED') return 'connection refused';
  if (code === 'ABORT_ERR') return `no answer within ${TIMEOUT_MS / 1000} s`;
  if (code === 'EPROTO') return 'it does not speak TLS, so try http://';
  if (code === 'ECONNRESET') return 'it hung up, as a TLS listener does on http://';
  return /CERT|SIGNATURE/.test(code ?? '')
    ? `${messageOf(error)} (see --server-ca-file)`
    : messageOf(error);
}
