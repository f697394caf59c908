// Explains what a response's status and headers mean for a node.
import type { IncomingMessage } from 'node:http';
import { REFUSAL_REASONS, WAIT_REASONS } from '../delivery/decision.ts';
import { REASON_HEADER, USES_HEADER } from '../http/headers.ts';
import { REASON_ADVICE } from '../telemetry/advice.ts';
import type { PointerConfig } from './pointer.ts';
import { type Step, StepFailure } from './steps.ts';

const REASON_TEXTS = { ...WAIT_REASONS, ...REFUSAL_REASONS };
type KnownReason = keyof typeof REASON_TEXTS;

/** Returns the reason header only if it is a known one, so that no server's text is printed. */
export function reasonOf({ headers }: IncomingMessage): KnownReason | undefined {
  const reason = String(headers[REASON_HEADER]);
  return Object.hasOwn(REASON_TEXTS, reason) ? (reason as KnownReason) : undefined;
}

/** The header is absent for an unknown token, from other servers, or if a proxy drops it. */
export function usesOf({ headers }: IncomingMessage): 'limited' | 'unlimited' | undefined {
  const uses = headers[USES_HEADER];
  return uses === 'limited' || uses === 'unlimited' ? uses : undefined;
}

/** Explains why a status other than 200 stops a node. */
export function failureOf(response: IncomingMessage, pointer: PointerConfig): StepFailure {
  const { statusCode: status = 0 } = response;
  const reason = reasonOf(response);
  const effect = status >= 500 ? 'a node keeps trying' : 'a node enters emergency mode';
  if (!reason) {
    const [step, meaning, fix] = explainStatus(status);
    return new StepFailure(step, `the answer is ${status}: ${meaning}`, fix);
  }
  if (reason === 'bad-header') {
    return new StepFailure(
      'token',
      `bad-header (${status}, ${effect}): the server got no bearer token`,
      /^Bearer\s+\S/i.test(pointer.headers.authorization ?? '')
        ? 'The user data sends one, so have the proxy before the server pass Authorization on.'
        : 'The value of Authorization must be "Bearer", a space and the token.',
    );
  }
  const tokenWorks = usesOf(response) && !/^token-|^second-fetch/.test(reason);
  const cause = `${reason} (${status}, ${effect}): ${REASON_TEXTS[reason]}`;
  return new StepFailure(tokenWorks ? 'payload' : 'token', cause, REASON_ADVICE[reason]);
}

/** Explains a response that has no reason header. */
function explainStatus(status: number): [Step, meaning: string, fix: string] {
  if (status === 401 || status === 403) {
    const fix = 'Give the node new user data, and check that no proxy drops Authorization.';
    return ['token', 'the token is refused, and a node enters emergency mode', fix];
  }
  if (status === 407) {
    const fix = "Put a user and password that it accepts in the proxy's URL.";
    return ['token', 'the proxy wants a login', fix];
  }
  if (status === 511) {
    const meaning = "HyperShift's server says so for an unknown token, and while it has no payload";
    return ['token', meaning, "Look at the token Secret, and in that server's log."];
  }
  if (status >= 500) {
    const fix = 'Check that any proxy or route has a live backend, then run "pilotlight status".';
    return ['token', 'no reason is given, and a node keeps trying', fix];
  }
  if (status >= 300 && status < 400) {
    const fix = 'Put the final URL in --public-url, and make new user data.';
    return ['token', 'a node drops its token when it follows a redirect', fix];
  }
  if (status === 204) {
    const fix = 'Check that the URL leads to the server, and not to something before it.';
    return ['payload', 'a node takes that for "no config", and boots unconfigured', fix];
  }
  const fix = 'Check that the URL leads to the node listener (--addr), and ends in /ignition.';
  return ['token', 'a node enters emergency mode', fix];
}
