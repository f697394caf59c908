import type { TokenBinding } from '../pools/pool-index.ts';
import type { Fetch, Served } from './fetch.ts';

/** The reasons for a node to wait, each with its response text. No text reveals a config. */
export const WAIT_REASONS = {
  warming: "This pool's payload is being rendered.",
  'render-failed': "This pool's payload could not be rendered; `pilotlight status` says why.",
  'pool-missing': "This pool's folder is gone.",
  'token-shared': 'Several pools have this token, so it is served for none.',
  'store-unavailable': 'The store cannot be read or written just now.',
  'spec-too-old': "This pool's payload cannot be expressed in the Ignition spec that you accept.",
  'node-config-conflict': "This node's own config does not fit the pool's payload.",
  'machine-missing': 'This machine is not in the inventory.',
  'machine-config-failed': "This machine's config cannot be made; `pilotlight machines` says why.",
  'check-in-conflict': "The check-in's unit and files do not fit this pool's payload.",
  'second-fetch-needed':
    'The payload has kernel arguments, so the node would reboot and fetch again, which this single-use token does not allow.',
  'use-pending': 'The last use of this token is counted, but may yet be given back.',
  'clock-in-doubt': "This token has expired by the server's clock, which may be wrong.",
  overloaded: 'The server is too busy.',
  'shutting-down': 'The server is shutting down.',
  'internal-error': 'The server met an error; its log says more.',
} as const;

/** The reasons to refuse a node, each with its response text. */
export const REFUSAL_REASONS = {
  'bad-header': 'Send the token in the header "Authorization: Bearer <token>".',
  'token-in-url':
    'A token in the URL is refused, because Ignition prints URLs to the console. Send it in the header "Authorization: Bearer <token>".',
  'token-unknown': 'This token is not known.',
  'token-expired': 'This token has expired.',
  'token-revoked': 'This token was revoked.',
  'token-spent': 'This token has been used up.',
  'use-withheld': 'This token has limited uses, and `pilotlight doctor` may not spend one.',
} as const;

export type WaitReason = keyof typeof WAIT_REASONS;
export type RefusalReason = keyof typeof REFUSAL_REASONS;

export const OUTCOMES = ['served', 'waiting', 'refused'] as const;

/** The answer to one request. `binding` says whose token it was, if that is known. */
export type Decision =
  /** `fetch` is to be recorded once the body is sent. */
  | {
      outcome: 'served';
      binding: TokenBinding;
      chunks: Buffer[];
      served: Served;
      fetch?: Fetch | undefined;
    }
  /** `detail` is for operators only. */
  | { outcome: 'waiting'; binding?: TokenBinding | undefined; reason: WaitReason; detail?: string }
  | { outcome: 'refused'; binding?: TokenBinding | undefined; reason: RefusalReason };

export function waiting(
  binding: TokenBinding | undefined,
  reason: WaitReason,
  detail?: string,
): Decision {
  return { outcome: 'waiting', binding, reason, detail };
}
