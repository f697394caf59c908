import type { RefusalReason, Verdict, WaitReason } from '../payloads/verdict.ts';

/** One request for a payload, once it is over. It holds nothing secret. */
export interface Visit {
  address: string;
  userAgent: string;
  method: string;
  pool?: string | undefined;
  /** The HyperShift NodePool of the pool. */
  nodePool?: string | undefined;
  tokenId?: string | undefined;
  outcome: Verdict['outcome'];
  /** `download-broken`: the connection ended before the whole payload was sent. */
  reason?: WaitReason | RefusalReason | 'download-broken' | undefined;
  detail?: string | undefined;
  status: number;
  durationMs: number;
}
