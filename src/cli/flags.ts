import { OUTCOMES } from '../delivery/decision.ts';
import { NEWEST_SPEC, SPECS } from '../ignition/spec.ts';
import { type Flags, grouped } from '../settings/flags.ts';
import { baseUrl, count, duration, list, oneOf, text, toggle } from '../settings/values.ts';

/** How a command reaches the admin API. Beside a default `serve`, the defaults do. */
export const CLIENT_FLAGS = grouped('Connection', {
  server: {
    value: 'URL',
    help: 'The admin listener; else port 9091 of 127.0.0.1',
    parse: baseUrl,
  },
  adminTokenFile: {
    value: 'FILE',
    help: 'The admin credential; else admin-token in the state directory',
    parse: text,
  },
  serverCaFile: {
    value: 'FILE',
    help: 'The CA of an https --server; else tls/ca.crt in the state directory, if it is there',
    parse: text,
  },
  namespace: {
    value: 'NAME',
    help: 'Take the admin token and the CA from this Kubernetes namespace; else MY_NAMESPACE names it',
    parse: text,
  },
  stateDir: { value: 'DIR', help: "The server's state directory", default: './state', parse: text },
});

export const JSON_FLAG = { json: toggle('Print JSON, for scripts') } satisfies Flags;

export const NODES_FLAGS = {
  pool: { value: 'POOL', help: 'Only the nodes of this pool', parse: text },
  outcome: {
    value: OUTCOMES.join('|'),
    help: 'Only the nodes with this last outcome',
    parse: oneOf(OUTCOMES),
  },
} satisfies Flags;

export const DOCTOR_FLAGS = {
  spec: {
    value: 'VERSION',
    help: 'The newest spec that the node reads',
    default: NEWEST_SPEC,
    parse: oneOf(SPECS),
  },
  timeout: {
    value: 'DURATION',
    help: 'How long each step may take',
    default: '10s',
    parse: duration({ minMs: 1, maxMs: 3_600_000 }),
  },
} satisfies Flags;

export const ROLES_FLAG = {
  roles: {
    value: 'ROLE,…',
    help: 'The MachineConfig roles to use, in place of those in pool.yaml',
    parse: list,
  },
} satisfies Flags;

export const USER_DATA_FLAGS = grouped('User data', {
  format: {
    value: 'json|karg',
    help: 'An Ignition config, or a kernel argument for PXE',
    default: 'json',
    parse: oneOf(['json', 'karg']),
  },
  compress: toggle('Have the node fetch the payload as gzip'),
  httpProxy: { value: 'URL', help: "The node's proxy for HTTP", parse: text },
  httpsProxy: { value: 'URL', help: "The node's proxy for HTTPS", parse: text },
  noProxy: { value: 'HOST,…', help: 'What the node reaches without its proxy', parse: text },
});

export const NODE_TOKEN_FLAGS = {
  ttl: {
    value: 'DURATION',
    help: 'How long the token works, such as 90s or 1h30m; else until it is revoked',
    parse: duration({ minMs: 1000 }),
  },
  maxUses: {
    value: 'N',
    help: 'How many times it fetches the payload; else any number',
    parse: count(),
  },
  hostname: { value: 'NAME', help: "The node's host name, for /etc/hostname", parse: text },
  config: { value: 'FILE', help: "An Ignition config to merge over the pool's", parse: text },
} satisfies Flags;

export const ROTATE_FLAGS = {
  grace: {
    value: 'DURATION',
    help: 'How long the replaced token keeps working; 0 ends it now',
    default: '5h30m',
    parse: duration(),
  },
} satisfies Flags;
