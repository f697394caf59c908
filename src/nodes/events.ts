import {
  type Decision,
  REFUSAL_REASONS,
  type RefusalReason,
  WAIT_REASONS,
  type WaitReason,
} from '../delivery/decision.ts';

/** Failures below HTTP, for which the client gets no response. */
const CONNECTION_REASONS = ['download-broken', 'tls-certificate-rejected', 'tls-failed'] as const;

export type Reason = WaitReason | RefusalReason | (typeof CONNECTION_REASONS)[number];

export const REASONS = [
  ...Object.keys(WAIT_REASONS),
  ...Object.keys(REFUSAL_REASONS),
  ...CONNECTION_REASONS,
] as Reason[];

/** A client and the outcome of its attempt. It holds nothing secret. */
export interface NodeEvent {
  address: string;
  /** Empty if the client sent none, or never got as far as a request. */
  userAgent: string;
  pool?: string | undefined;
  tokenId?: string | undefined;
  /** The name of the token's machine, or the host name of a node token. */
  hostname?: string | undefined;
  outcome: Decision['outcome'];
  reason?: Reason | undefined;
  detail?: string | undefined;
}

/** One request for a payload, once it is over. */
export interface RequestEvent extends NodeEvent {
  method: string;
  /** The HyperShift NodePool of the pool. */
  nodePool?: string | undefined;
  /** The digest and the revision of the payload that was served. */
  digest?: string | undefined;
  revision?: number | undefined;
  status: number;
  durationMs: number;
}

export function isIgnition(userAgent: string): boolean {
  return userAgent.startsWith('Ignition/');
}

/** The `User-Agent` of `pilotlight doctor`, which tests a node's user data but is not a node. */
export const DOCTOR_USER_AGENT = 'pilotlight-doctor';

/** Whether a caller without a known token looks like a node rather than a scanner. */
export function actsAsNode({ userAgent, reason }: NodeEvent): boolean {
  return isIgnition(userAgent) || reason === 'tls-certificate-rejected';
}
