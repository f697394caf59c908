import { isIPv6 } from 'node:net';
import { NEWEST_SPEC } from '../../ignition/spec.ts';
import { type Rendered, RenderError, type Stage } from '../../payloads/renderer.ts';
import { pause } from '../../pools/wait.ts';
import { download, placeOf, StatusError } from '../download.ts';
import { AUTHORITY_ANNOTATION } from './labels.ts';
import type { Files } from './snapshot.ts';
import { SERVER, SERVER_PORT } from './steps.ts';
import type { WatchedPod } from './watched-pod.ts';

const KNOCK_MS = 200;
/** Short while the server may not be up yet, so that a dropped packet delays no later try. */
const EARLY_CONNECT_MS = 1000;
const CONNECT_MS = 5000;

/**
 * Follows a render pod through its stages, and returns its payload. It knocks from the moment the
 * pod has an address, because the pod's status can be seconds behind the pod.
 */
export async function* fetchPayload(
  watched: WatchedPod,
  inputs: Files,
  signal: AbortSignal,
): AsyncGenerator<Stage, Rendered> {
  let silence: string | undefined;
  while (watched.diagnosis.kind === 'working' && !signal.aborted) {
    const { stage } = watched.diagnosis;
    const serving = stage.name === 'fetch';
    yield serving ? { ...stage, detail: silence ?? `waiting for ${SERVER} to answer` } : stage;

    const answer = await knock(watched, serving ? CONNECT_MS : EARLY_CONNECT_MS);
    if (typeof answer === 'object') {
      yield { name: 'fetch' };
      if (answer instanceof StatusError) throw await refusal(watched, answer, inputs, signal);
      if (answer instanceof RenderError) throw answer;
      return answer;
    }
    silence = answer;
    await pause(KNOCK_MS, watched.settled);
  }
  throw await watched.failure(inputs, signal);
}

/** Resolves to the payload, to an answer that is final, or else to why there was no answer. */
async function knock(
  { pod, settled }: WatchedPod,
  connectMs: number,
): Promise<Rendered | RenderError | string | undefined> {
  const ip = pod.status?.podIP;
  if (!ip) return undefined;
  // A bootstrap server will not serve a pool named worker, so `master` selects the worker role.
  const url = new URL(`https://${isIPv6(ip) ? `[${ip}]` : ip}:${SERVER_PORT}/config/master`);
  const ca = pod.metadata.annotations?.[AUTHORITY_ANNOTATION];
  if (!ca) return new RenderError('PodLost', `the pod has no ${AUTHORITY_ANNOTATION} annotation`);
  const options = { ca, servername: SERVER, limits: { connectMs }, signal: settled };

  try {
    return await inUsualOrNewestSpec((spec) => download(url, { ...options, spec }));
  } catch (error) {
    if (settled.aborted) return undefined;
    if (error instanceof StatusError) return error;
    if (!(error instanceof RenderError)) throw error;
    const message = error.message.replace(placeOf(url), SERVER);
    // An answer is cut off when its pod dies, and the pod's status will say more.
    const final = error.code === 'InvalidPayload' && !message.includes('cut');
    return final ? new RenderError(error.code, message) : message;
  }
}

/** A server that cannot express a config in the spec that is asked for answers 500, every time. */
async function inUsualOrNewestSpec(get: (spec?: string) => Promise<Buffer>): Promise<Rendered> {
  try {
    return { bytes: await get(), warnings: [] };
  } catch (error) {
    if (!(error instanceof StatusError && error.status === 500)) throw error;
    const warning = `${SERVER} could not serve this config in spec 3.2.0, and used its newest`;
    return { bytes: await get(NEWEST_SPEC), warnings: [warning] };
  }
}

async function refusal(
  watched: WatchedPod,
  { status }: StatusError,
  inputs: Files,
  signal: AbortSignal,
): Promise<RenderError> {
  const cause = await watched.cause(SERVER, inputs, signal);
  // Only a 500 is logged. The last line would otherwise be that of the request.
  const message = `step ${SERVER} answered ${status}${status === 500 && cause ? `: ${cause}` : ''}`;
  return cause.includes('convert')
    ? new RenderError('InvalidConfig', message, { permanent: true })
    : new RenderError('StepFailed', message);
}
