// What an operator should do next. The commands and the status page share these texts.
import type { Reason } from '../nodes/events.ts';
import type { Failure, FailureCode } from '../pools/pool.ts';

export const PARTIAL_WARNING = 'a replica did not reply, so what only it has seen is missing';
export const POOL_MISSING_ADVICE =
  'Restore the folder or IgnitionPool, or delete the pool with "pilotlight pool delete".';

export const FAILURE_ADVICE: Record<FailureCode, string> = {
  InvalidConfig:
    'Fix the error in the message. For files, "pilotlight validate" lists every finding.',
  InvalidPayload:
    'Ignition would reject the rendered config. Check what the source of the pool serves.',
  InputMissing: 'Create the missing input, or correct its name. The render then starts by itself.',
  InputPending:
    "An input is older than the token Secret. If this persists, check HyperShift's control-plane-operator.",
  Unreachable:
    'Check that this server can reach and trust the host in the message: DNS, route, firewall, CA.',
  ImagePullDenied: 'Put working credentials for that registry in the pull secret.',
  ImagePullFailed:
    "Check the release image's name, and that the cluster's nodes can reach its registry or mirror.",
  Unschedulable:
    'Check quotas, admission rules and node capacity. --pod-template adjusts the render pod.',
  PodLost:
    'The render pod was removed, or its node stopped responding. The render is retried; if this repeats, look for evictions.',
  StepFailed:
    'The message names the step and the cause. If the step ran out of memory, raise the limit in --pod-template.',
  Timeout: 'See which stage was slow. If it only needs longer, raise --render-timeout.',
};

/** The code alone does not say whether a step ran in a pod, in this server or in the store. */
export function failureAdvice({ code, stage }: Failure, renderer: string | undefined): string {
  if (stage === 'store' && code === 'StepFailed') {
    return 'The payload could not be stored, and the message says why: look for a full disk, or a full quota of Secrets. Storing is retried.';
  }
  if (code === 'StepFailed' && renderer !== 'pod')
    return 'The message names the step and the cause.';
  return FAILURE_ADVICE[code];
}

export const REASON_ADVICE: Record<Reason, string> = {
  warming: 'The pool is rendering. "pilotlight status --wait" follows it.',
  'render-failed':
    'The pool has no payload. "pilotlight status" says why. The node continues once that is fixed.',
  'pool-missing': "Restore the pool's folder or IgnitionPool. The node then continues by itself.",
  'token-shared': 'Rotate the token of one of the pools that share it.',
  'store-unavailable':
    "Check the server's log for errors from the state directory or the Kubernetes API.",
  'spec-too-old': 'Boot a newer image, or remove the named field from the config.',
  'node-config-conflict':
    "Change the pool's config, or create a new node token whose config merges with it.",
  'use-pending':
    'Check that the store takes writes. If the replica that counted the use was killed, make another token.',
  'clock-in-doubt':
    "Check the server's clock. If it is right, the token has expired: give the node new user data.",
  'machine-missing':
    "Put the machine's row back in the inventory. The node then continues by itself.",
  'machine-config-failed':
    "Fix the machine's row or the pool's template. The node then continues by itself.",
  'check-in-conflict': 'Change the config that the detail names, or turn checkIn off for the pool.',
  'second-fetch-needed':
    'Create a new node token with --max-uses 2, or remove the kernel arguments.',
  overloaded: 'The node retries by itself. If this persists, add replicas or memory.',
  'shutting-down': 'The node retries by itself, and another server will answer.',
  'internal-error': "Check the server's log, and please report this as a bug.",
  'bad-header': 'The request had no bearer token. User data needs spec 3.1.0 or later to send one.',
  'token-in-url': 'Use the output of "pilotlight user-data", which sends the token in a header.',
  'token-unknown':
    'The user data is for another server, or its token ended long ago. Give the node new user data.',
  'token-expired':
    'Give the node new user data, from "pilotlight user-data" or "pilotlight token create".',
  'token-revoked': 'If the node should boot, give it new user data.',
  'token-spent':
    'The token has reached its use limit, or its node has checked in. Create another with "pilotlight token create", or for a machine with "machine allow" or "machine user-data".',
  'use-withheld':
    'No action is needed. A proxy turned a HEAD request of "pilotlight doctor" into a GET, and no use was spent.',
  'download-broken':
    'Ignition does not retry this, so reboot the node. Look for a proxy or link that cuts connections.',
  'tls-certificate-rejected':
    'The node rejected the certificate because of a wrong CA, host name or clock. Run "pilotlight doctor" on its user data to see which.',
  'tls-failed': 'The client does not speak TLS 1.2 or later. Check that its user data says https.',
};
