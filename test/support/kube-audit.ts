import { readFile } from 'node:fs/promises';

export interface ApiRequest {
  user: string;
  /** As RBAC names it: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete`… */
  verb: string;
  /** As RBAC names it: `secrets`, `pods/log`. Absent for paths such as `/version`. */
  resource?: string;
  namespace?: string;
  /** Absent for a list, a watch or a create. */
  name?: string;
  uri: string;
}

/** Each field given must match: the value itself, or any one of a list. */
export type RequestFilter = { [Field in keyof ApiRequest]?: string | readonly string[] };

export const WRITE_VERBS = ['create', 'update', 'patch', 'delete', 'deletecollection'] as const;

/** Logs a request once, on arrival, so that it is on disk before its sender has an answer. */
export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['ResponseStarted', 'ResponseComplete', 'Panic'],
  rules: [{ level: 'None', users: ['system:apiserver'] }, { level: 'Metadata' }],
};

interface AuditEvent {
  user: { username: string };
  verb: string;
  requestURI: string;
  objectRef?: { resource: string; subresource?: string; namespace?: string; name?: string };
}

export async function readRequests(auditLog: string, filter: RequestFilter): Promise<ApiRequest[]> {
  // What follows the last newline is still being written.
  const lines = (await readFile(auditLog, 'utf8')).split('\n').slice(0, -1);
  const conditions = Object.entries(filter) as [keyof ApiRequest, RequestFilter['user']][];
  // Parsing is the slow part, so the lines that cannot be this user's are dropped before it.
  const user = typeof filter.user === 'string' ? filter.user : '';
  return lines
    .filter((line) => line.includes(user))
    .map((line) => toRequest(JSON.parse(line)))
    .filter((request) =>
      conditions.every(
        ([field, wanted]) =>
          wanted === undefined || [wanted].flat().some((value) => value === request[field]),
      ),
    );
}

function toRequest({ user, verb, requestURI, objectRef: ref }: AuditEvent): ApiRequest {
  return {
    user: user.username,
    verb,
    resource: ref?.subresource ? `${ref.resource}/${ref.subresource}` : ref?.resource,
    namespace: ref?.namespace,
    name: ref?.name,
    uri: requestURI,
  };
}
