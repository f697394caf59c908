import type { IncomingMessage } from 'node:http';
import { compareSpecs, type Spec, SPECS } from '../ignition/spec.ts';
import { REASON_ADVICE } from '../telemetry/advice.ts';
import { breakOf, reasonOf, usesOf } from './answer.ts';
import { connect, reconnect } from './connection.ts';
import { checkPacking, receive } from './payload.ts';
import { readPointer } from './pointer.ts';
import { ask, type Asking } from './request.ts';
import { ok, type Passed, StepFailure } from './steps.ts';
import { unwrap } from './unwrap.ts';

/**
 * Follows user data as a node would. Yields each step that passes, and throws the first `StepFailure`.
 * It sends a GET only once the server has said, to a HEAD, that the token has no limit on its uses.
 */
export async function* diagnose(
  userData: Buffer,
  options: Omit<Asking, 'pointer'>,
): AsyncGenerator<Passed, void> {
  const [pointer, parsed] = readPointer(unwrap(userData), options.spec);
  yield parsed;
  const asking = { ...options, pointer };
  const head = await ask('HEAD', yield* connect(pointer, options.timeoutMs), asking);
  const [reason, uses] = [reasonOf(head), usesOf(head)];

  if (!reason && (head.statusCode === 405 || head.statusCode === 501)) {
    yield { step: 'token', result: 'skip', text: 'the server takes no HEAD' };
    yield* unfetched();
    return;
  }
  const accepted = ok('token', uses ? `accepted, with ${uses} uses` : 'accepted');
  if (reason === 'spec-too-old') {
    yield* [accepted, ok('payload', 'ready')];
    throw await specNeeded(asking);
  }
  if (head.statusCode !== 200 && reason !== 'use-withheld') {
    const broken = breakOf(head, pointer);
    if (broken.step === 'payload') yield accepted;
    throw broken;
  }
  if (!uses && head.headers['content-type']?.startsWith('text/html')) {
    const fix = 'Check that the URL leads to the node listener (--addr), and not to a login page.';
    throw new StepFailure(
      'token',
      'the answer is a web page, and a node enters emergency mode',
      fix,
    );
  }
  yield accepted;

  if (uses && !reason) checkPacking(head, pointer);
  if (uses === 'unlimited') yield* fetched(asking);
  else if (!uses) yield* unfetched();
  else {
    yield { step: 'payload', result: 'skip', text: 'ready, but a fetch would spend a use' };
    yield ok('spec', `the server has the payload for a node that reads ${options.spec}`);
  }
}

function* unfetched(): Generator<Passed> {
  const text = 'not fetched, since the server did not say that this would spend no use';
  yield { step: 'payload', result: 'skip', text };
  yield { step: 'spec', result: 'skip', text: 'needs the payload' };
}

async function* fetched(asking: Asking): AsyncGenerator<Passed, void> {
  const answer = await askAgain('GET', asking);
  if (answer.statusCode !== 200) {
    answer.destroy();
    throw breakOf(answer, asking.pointer);
  }
  const { bytes, spec } = await receive(answer, asking.pointer);
  yield ok('payload', `${bytes} bytes, whole and valid`);

  const text = `the payload is ${spec}, and the node reads up to ${asking.spec}`;
  if (compareSpecs(spec, asking.spec) > 0) {
    const fix = 'The server translates for older nodes, so check that Accept reaches it unchanged.';
    throw new StepFailure('spec', text, fix);
  }
  yield ok('spec', `${text} (see --spec)`);
}

/** The server tells only operators which field is too new, but anyone may try newer specs. */
async function specNeeded(asking: Asking): Promise<StepFailure> {
  let needed: Spec | undefined;
  for (const spec of SPECS.filter((one) => compareSpecs(one, asking.spec) > 0)) {
    if (reasonOf(await askAgain('HEAD', { ...asking, spec })) === 'spec-too-old') continue;
    needed = spec;
    break;
  }
  return new StepFailure(
    'spec',
    `the payload needs ${needed ? `spec ${needed}` : 'a newer spec'}, and the node reads up to ${asking.spec}`,
    `${REASON_ADVICE['spec-too-old']} The server's log names it.`,
  );
}

async function askAgain(method: 'HEAD' | 'GET', asking: Asking): Promise<IncomingMessage> {
  return ask(method, await reconnect(asking.pointer, asking.timeoutMs), asking);
}
