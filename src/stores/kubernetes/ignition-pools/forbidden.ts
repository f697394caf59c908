import type { ApiError } from '../../../kube/errors.ts';
import type { Problem } from './object.ts';

/** Explains a 403 to the pool's owner, who may not be able to read the server's log. */
export function forbidden(namespace: string, { detail }: ApiError): Problem {
  const advice = `give the server its rights in namespace ${namespace} with a RoleBinding`;
  // The text before the user may quote the made-up name with which a watch begins.
  const refusal = /\bUser ".*" cannot \w+ resource\b.*/.exec(detail)?.[0];
  return { reason: 'Forbidden', message: refusal ? `${refusal}; ${advice}` : detail };
}
