// What an operator should do next. The commands and the status page all say the same.
import type { Reason } from '../nodes/events.ts';
import type { FailureCode } from '../pools/pool.ts';

export const FAILURE_ADVICE: Record<FailureCode, string> = {
  InvalidConfig:
    'Correct what the message names. For files, "pilotlight validate" lists every finding.',
  InvalidPayload:
    'The renderer gave something that Ignition would reject. Look at what its source serves.',
  InputMissing:
    'Create what the message names, or correct the name. The render then begins by itself.',
  InputPending:
    "An input lags behind the token Secret. If it lasts, look at HyperShift's control-plane-operator.",
  Unreachable:
    'Check that this server can reach and trust what the message names: DNS, route, firewall, CA.',
  ImagePullDenied: 'Put working credentials for that registry in the pull secret.',
  ImagePullFailed:
    "Check the release image's name, and that the cluster's nodes can reach its registry or mirror.",
  Unschedulable:
    'Make room for the render pod: quota, admission rules or node capacity. --pod-template adjusts it.',
  PodLost:
    'The render pod was removed, or its node went silent. It is retried; if it repeats, look for evictions.',
  StepFailed:
    'Read the message for the step and its cause. After a lack of memory, raise the limit in --pod-template.',
  Timeout: 'See which stage was slow. If it only needs longer, raise --render-timeout.',
};

export const REASON_ADVICE: Record<Reason, string> = {
  warming: 'The pool is rendering. "pilotlight status --wait" follows it.',
  'render-failed':
    'The pool has no payload. "pilotlight status" says why. The node goes on once that is mended.',
  'pool-missing': "Bring the pool's folder back. The node then goes on by itself.",
  'token-shared': 'Rotate the token of one of the pools that share it.',
  'store-unavailable':
    "Look in the server's log for what ails the state directory or the Kubernetes API.",
  'spec-too-old': 'Boot a newer image, or take the named field out of the config.',
  'node-config-conflict':
    "Change the pool's config, or make the node a new token whose config fits it.",
  'second-fetch-needed':
    'Make the node a new token with --max-uses 2, or take the kernel arguments out.',
  overloaded: 'The node retries by itself. If it lasts, add replicas or memory.',
  'shutting-down': 'The node retries by itself, and another server will answer.',
  'internal-error': "Look in the server's log, and please report it.",
  'bad-header': 'The request had no bearer token. User data needs spec 3.1.0 or later to send one.',
  'token-in-url': 'Use the output of "pilotlight user-data", which sends the token in a header.',
  'token-unknown':
    'The user data is for another server, or its token ended long ago. Give the node new user data.',
  'token-expired':
    'Give the node new user data, from "pilotlight user-data" or "pilotlight token create".',
  'token-revoked': 'If the node should boot, give it new user data.',
  'token-spent':
    'The token has had its uses. Make the node another with "pilotlight token create".',
  'use-withheld': 'Nothing: a proxy turned the HEAD of a doctor into a GET, and no use was spent.',
  'download-broken':
    'Ignition does not retry this, so reboot the node. Look for a proxy or link that cuts connections.',
  'tls-certificate-rejected':
    'The node distrusts the certificate: a wrong CA, host name or clock. "pilotlight doctor" on its user data says which.',
  'tls-failed': 'The client does not speak TLS 1.2 or later. Check that its user data says https.',
};
