import { digestOf } from '../../../base/digest.ts';
import type { EventContent } from '../../../kube/events.ts';
import type { Condition } from '../../../kube/objects.ts';
import type { Pool, PoolState } from '../../../pools/pool.ts';
import type { RevisionStatus } from '../../../revisions/service.ts';
import { tokenId } from '../../../tokens/token.ts';
import { MAX_MESSAGE_LENGTH } from '../token-secret.ts';
import type { Inputs } from './inputs.ts';
import type { IgnitionPool, PoolStatus, Problem } from './object.ts';

const MAX_WARNINGS = 20;
const RENDERING: Problem = { reason: 'Rendering', message: 'The newest inputs are being rendered' };
const NO_PAYLOAD: Problem = { reason: 'NoPayload', message: 'Nodes wait for the first payload' };
const NOT_SELECTED: Problem = {
  reason: 'NotSelected',
  message: "The namespace no longer matches the server's selector, so nodes wait",
};

/** What the server knows of a pool that has a record. */
export interface PoolFacts {
  pool: Pool;
  state: PoolState;
  /** Why the newest inputs failed to render. */
  failure: Problem | undefined;
  warnings: string[];
  revisions: RevisionStatus;
  /** The Secret that the pool has, or last had, written for it. */
  writtenSecret: string | undefined;
  userDataProblem: Problem | undefined;
}

/** `facts` is a problem for a pool that has no record, and so neither tokens nor a payload. */
export function statusOf(
  name: string,
  object: IgnitionPool,
  inputs: Inputs,
  facts: PoolFacts | Problem,
): PoolStatus {
  const known = 'pool' in facts ? facts : undefined;
  const token = known?.pool.keyring.current?.secret;
  return {
    observedGeneration: object.metadata.generation,
    state: known?.state ?? 'failed',
    pool: name,
    revision: known?.revisions.revision,
    candidate: known?.revisions.candidate,
    pinned: known?.revisions.pinned ? true : undefined,
    digest: known?.pool.render?.digest,
    tokenId: token && tokenId(digestOf(token)),
    userDataSecret: known?.writtenSecret,
    warnings: known?.warnings.length ? known.warnings.slice(0, MAX_WARNINGS).map(clip) : undefined,
    includes: inputs.includes.length > 0 ? inputs.includes : undefined,
    conditions: ('pool' in facts ? verdictsOn(facts, inputs) : refusals(facts)).map((verdict) =>
      conditionOf(verdict, object),
    ),
  };
}

/** The fields that change when a pool's namespace leaves the selection. */
export function unselectedStatus(object: IgnitionPool): Partial<PoolStatus> {
  const conditions = refusals(NOT_SELECTED).map((verdict) => conditionOf(verdict, object));
  return { observedGeneration: object.metadata.generation, state: 'missing', conditions };
}

/** The Events that tell how a status has changed. */
export function eventsFor(before: IgnitionPool['status'], after: PoolStatus): EventContent[] {
  const [was, ready] = [before, after].map((status) => findCondition(status, 'Ready'));
  const { reason = '', message = '' } = ready ?? {};
  const events: EventContent[] = [];
  if (message !== was?.message && reason !== RENDERING.reason) {
    events.push({ type: ready?.status === 'True' ? 'Normal' : 'Warning', reason, message });
  }
  if (before?.tokenId && after.tokenId && before.tokenId !== after.tokenId) {
    const text = `The current token has the id ${after.tokenId}`;
    events.push({ type: 'Normal', reason: 'TokenRotated', message: text });
  }
  for (const warning of after.warnings ?? []) {
    if (before?.warnings?.includes(warning)) continue;
    events.push({ type: 'Warning', reason: 'ConfigWarning', message: warning });
  }
  return events;
}

interface Verdict extends Problem {
  type: string;
  holds: boolean;
}

function verdictsOn(facts: PoolFacts, inputs: Inputs): Verdict[] {
  const { pool, state, failure, userDataProblem, revisions } = facts;
  const { revision, candidate } = revisions;
  const renderProblem = inputs.problem ?? failure ?? (state === 'ready' ? undefined : RENDERING);
  const serving = `Nodes get revision ${revision ?? 1}`;
  const held = candidate ? `, and revision ${candidate} waits to be promoted` : '';
  const verdicts = [
    verdict('Ready', renderProblem ?? userDataProblem, 'Rendered', serving + held),
    verdict('Serving', pool.render ? undefined : NO_PAYLOAD, 'PayloadStored', serving),
  ];
  if (!pool.userDataSecret) return verdicts;
  const current = `Secret ${pool.userDataSecret} holds the current token`;
  return [...verdicts, verdict('UserDataCurrent', userDataProblem, 'SecretWritten', current)];
}

function verdict(
  type: string,
  problem: Problem | undefined,
  reason: string,
  message: string,
): Verdict {
  return { type, holds: !problem, reason, message, ...problem };
}

function refusals(problem: Problem): Verdict[] {
  return ['Ready', 'Serving'].map((type) => ({ type, holds: false, ...problem }));
}

/** `kubectl wait` passes over a condition whose `observedGeneration` is behind the object's. */
function conditionOf({ type, holds, reason, message }: Verdict, object: IgnitionPool): Condition {
  const status = holds ? 'True' : 'False';
  const before = findCondition(object.status, type);
  const since = before?.status === status ? before.lastTransitionTime : undefined;
  return {
    type,
    status,
    reason,
    message: clip(message),
    observedGeneration: object.metadata.generation,
    lastTransitionTime: since ?? new Date().toISOString().replace(/\.\d+/, ''),
  };
}

function findCondition(status: IgnitionPool['status'], type: string): Condition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

/** The round trip through UTF-8 mends a character that the cut has split. */
function clip(text: string): string {
  return Buffer.from(text.slice(0, MAX_MESSAGE_LENGTH)).toString();
}
