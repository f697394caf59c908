import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, request as plain } from 'node:http';
import { request as secure } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { createSecureContext, type SecureContext } from 'node:tls';

export interface CallOptions {
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  ca?: string;
  localAddress?: string;
  rejectUnauthorized?: boolean;
  signal?: AbortSignal;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  bytes: Buffer;
  text: string;
  /** The parsed body, if it is JSON. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- tests check the shape
  json: any;
}

/** Parsing a CA takes longer than the handshake that uses it, so each is parsed once. */
const contexts = new Map<string, SecureContext>();

function trusting(ca: string): SecureContext {
  const context = contexts.get(ca) ?? createSecureContext({ ca });
  contexts.set(ca, context);
  return context;
}

/** Resolves when the headers have come, on a connection of its own. Nothing is added or decoded. */
export async function open(url: string, { body, ca, ...options }: CallOptions = {}) {
  const all = { ...options, secureContext: ca ? trusting(ca) : undefined, agent: false };
  const request = (url.startsWith('https:') ? secure : plain)(url, all);
  const [response] = await once(request.end(body), 'response');
  return response as IncomingMessage;
}

export async function call(url: string, options: CallOptions = {}): Promise<Answer> {
  const response = await open(url, options);
  const bytes = await buffer(response);
  const { statusCode = 0, headers } = response;
  const text = bytes.toString();
  const isJson = /json/.test(headers['content-type'] ?? '') && text.startsWith('{');
  return { status: statusCode, headers, bytes, text, json: isJson ? JSON.parse(text) : undefined };
}
