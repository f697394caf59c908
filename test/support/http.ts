import { once } from 'node:events';
import { type IncomingHttpHeaders, type IncomingMessage, request as plain } from 'node:http';
import { request as secure } from 'node:https';
import { buffer } from 'node:stream/consumers';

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

/** Resolves when the headers have come, on a connection of its own. Nothing is added or decoded. */
export async function open(url: string, { body, ...options }: CallOptions = {}) {
  const request = (url.startsWith('https:') ? secure : plain)(url, { ...options, agent: false });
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
