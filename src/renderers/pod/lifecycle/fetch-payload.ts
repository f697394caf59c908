import { isIPv6 } from 'node:net';
import { pause } from '../../../base/wait.ts';
import {
  type Rendered,
  RenderError,
  withoutNumbers,
  type Stage,
} from '../../../render/renderer.ts';
import { StatusError, UnusableBodyError } from '../../download.ts';
import { downloadInAnySpec } from '../../spec-fallback.ts';
import type { Files } from '../inputs/manifests.ts';
import { AUTHORITY_ANNOTATION } from '../spec/labels.ts';
import { SERVER, SERVER_PORT } from '../spec/steps.ts';
import type { WatchedPod } from './watched-pod.ts';

const RETRY_MS = 200;
const STAGE_POLL_MS = 100;
/** The connect timeout is short until the server has started, so a dropped SYN delays little. */
const EARLY_CONNECT_MS = 1000;
const CONNECT_MS = 5000;

/** Follows a render pod through its stages, and returns its payload. */
export async function* fetchPayload(
  watched: WatchedPod,
  inputs: Files,
  signal: AbortSignal,
): AsyncGenerator<Stage, Rendered> {
  let detail = `waiting for ${SERVER} to answer`;
  const ended = new AbortController();
  const answer = pollServer(watched, (why) => (detail = why));
  void Promise.allSettled([answer]).then(() => ended.abort());

  while (watched.diagnosis.kind === 'working' && !ended.signal.aborted) {
    const { stage } = watched.diagnosis;
    yield stage.name === 'fetch' ? { ...stage, detail } : stage;
    await pause(STAGE_POLL_MS, ended.signal);
  }

  const outcome = await answer;
  if (!outcome) {
    // The failure belongs to the step that had it, even one too short to be seen running.
    if (watched.diagnosis.stage) yield watched.diagnosis.stage;
    throw await watched.failure(inputs, signal);
  }
  yield { name: 'fetch' };
  if (outcome instanceof StatusError) throw await explainStatus(watched, outcome, inputs, signal);
  if (outcome instanceof RenderError) throw outcome;
  return outcome;
}

/**
 * Polls from the moment the pod has an IP, because its status can lag by seconds. Resolves to the
 * payload or a final error, or to undefined if the pod fails or finishes first.
 */
async function pollServer(
  watched: WatchedPod,
  onNoAnswer: (why: string) => void,
): Promise<Rendered | RenderError | undefined> {
  const { settled: signal } = watched;
  const ca = watched.pod.metadata.annotations?.[AUTHORITY_ANNOTATION];
  if (!ca) return new RenderError('PodLost', `the pod has no ${AUTHORITY_ANNOTATION} annotation`);

  while (!signal.aborted) {
    const url = addressOf(watched);
    const connectMs = watched.diagnosis.stage?.name === 'fetch' ? CONNECT_MS : EARLY_CONNECT_MS;
    const options = { ca, servername: SERVER, name: SERVER, limits: { connectMs }, signal };
    try {
      if (url) return await downloadInAnySpec(url, options);
    } catch (error) {
      if (error === signal.reason) break;
      if (error instanceof StatusError || error instanceof UnusableBodyError) return error;
      if (!(error instanceof RenderError)) throw error;
      // Even an answer that is cut off is not final: its pod has died, and the status will say why.
      onNoAnswer(error.message);
    }
    await pause(RETRY_MS, signal);
  }
  return undefined;
}

function addressOf({ pod }: WatchedPod): URL | undefined {
  const ip = pod.status?.podIP;
  if (!ip) return undefined;
  // A bootstrap server will not serve a pool named worker, so `master` selects the worker role.
  return new URL(`https://${isIPv6(ip) ? `[${ip}]` : ip}:${SERVER_PORT}/config/master`);
}

async function explainStatus(
  watched: WatchedPod,
  { status }: StatusError,
  inputs: Files,
  signal: AbortSignal,
): Promise<RenderError> {
  // Only a 500 is explained in the log.
  const cause = status === 500 ? await watched.cause(SERVER, inputs, signal) : '';
  const message = `step ${SERVER} answered ${status}${cause && `: ${cause}`}`;
  return cause.includes('convert')
    ? new RenderError('InvalidConfig', message, { permanent: true })
    : new RenderError('StepFailed', message, { fingerprint: withoutNumbers(message) });
}
