import type { IncomingMessage } from 'node:http';
import { compareSpecs, SPECS } from '../ignition/spec.ts';
import { REASON_ADVICE } from '../telemetry/advice.ts';
import { connect, reconnect } from './connection.ts';
import { extractConfig } from './extract-config.ts';
import { checkCompression, receivePayload } from './payload.ts';
import { readPointer } from './pointer.ts';
import { type RequestOptions, send } from './request.ts';
import { failureOf, reasonOf, usesOf } from './response.ts';
import { ok, StepFailure, type StepResult } from './steps.ts';

/**
 * Follows user data as a node would. Yields each step that passes, and throws a `StepFailure` at
 * the first that fails. It sends a GET only after a HEAD has shown that the token has no use limit.
 */
export async function* diagnose(
  userData: Buffer,
  settings: Omit<RequestOptions, 'pointer'>,
): AsyncGenerator<StepResult, void> {
  const [pointer, parsed] = readPointer(extractConfig(userData), settings.spec);
  yield parsed;
  const options = { ...settings, pointer };
  const head = await send('HEAD', yield* connect(pointer, settings.timeoutMs), options);
  const [reason, uses] = [reasonOf(head), usesOf(head)];

  if (!reason && (head.statusCode === 405 || head.statusCode === 501)) {
    yield { step: 'token', result: 'skip', text: 'the server takes no HEAD' };
    yield* skipFetch();
    return;
  }
  const accepted = ok('token', uses ? `accepted, with ${uses} uses` : 'accepted');
  if (reason === 'spec-too-old') {
    yield* [accepted, ok('payload', 'ready')];
    throw await explainSpecTooOld(options);
  }
  if (head.statusCode !== 200 && reason !== 'use-withheld') {
    const failure = failureOf(head, pointer);
    if (failure.step === 'payload') yield accepted;
    throw failure;
  }
  if (!uses && head.headers['content-type']?.startsWith('text/html')) {
    const fix = 'Check that the URL leads to the node listener (--addr), and not to a login page.';
    const cause = 'the answer is a web page, and a node enters emergency mode';
    throw new StepFailure('token', cause, fix);
  }
  yield accepted;

  if (uses && !reason) checkCompression(head, pointer);
  if (uses === 'unlimited') yield* fetchPayload(options);
  else if (!uses) yield* skipFetch();
  else {
    yield { step: 'payload', result: 'skip', text: 'ready, but a fetch would spend a use' };
    yield ok('spec', `the server has the payload for a node that reads ${settings.spec}`);
  }
}

function* skipFetch(): Generator<StepResult> {
  const text = 'not fetched, since the server did not say that this would spend no use';
  yield { step: 'payload', result: 'skip', text };
  yield { step: 'spec', result: 'skip', text: 'needs the payload' };
}

async function* fetchPayload(options: RequestOptions): AsyncGenerator<StepResult, void> {
  const response = await resend('GET', options);
  if (response.statusCode !== 200) {
    response.destroy();
    throw failureOf(response, options.pointer);
  }
  const { bytes, spec } = await receivePayload(response, options.pointer);
  yield ok('payload', `${bytes} bytes, whole and valid`);

  const text = `the payload is ${spec}, and the node reads up to ${options.spec}`;
  if (compareSpecs(spec, options.spec) > 0) {
    const fix = 'The server translates for older nodes, so check that Accept reaches it unchanged.';
    throw new StepFailure('spec', text, fix);
  }
  yield ok('spec', `${text} (see --spec)`);
}

/** Finds the oldest spec that works by trying each, since the response does not name it. */
async function explainSpecTooOld(options: RequestOptions): Promise<StepFailure> {
  let needed = 'a newer spec';
  for (const spec of SPECS.filter((one) => compareSpecs(one, options.spec) > 0)) {
    if (reasonOf(await resend('HEAD', { ...options, spec })) === 'spec-too-old') continue;
    needed = `spec ${spec}`;
    break;
  }
  const cause = `the payload needs ${needed}, and the node reads up to ${options.spec}`;
  const fix = `${REASON_ADVICE['spec-too-old']} The server's log names it.`;
  return new StepFailure('spec', cause, fix);
}

async function resend(method: 'HEAD' | 'GET', options: RequestOptions): Promise<IncomingMessage> {
  return send(method, await reconnect(options.pointer, options.timeoutMs), options);
}
