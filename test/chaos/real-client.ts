import { bootNode } from '../support/ignition.ts';
import type { Outcome } from './light-client.ts';

/** The client logs this when a body is cut off. */
const CUT = /failed to fetch config: .*(unexpected EOF|connection reset)/;
/** The scratch root has the first of these, and the client writes the others for itself. */
const NOT_FROM_CONFIG = [
  '/etc/selinux/config',
  '/etc/.ignition-result.json',
  '/etc/systemd/system-preset/20-ignition.preset',
];

export interface RealRequest {
  port: number;
  ca: string;
  token: string;
  gzip: boolean;
  /** Takes the place of `ca`, `token` and `gzip`. Only its port is changed. */
  userData?: string;
  signal: AbortSignal;
}

function newUserData({ port, ca, token, gzip }: RealRequest): object {
  const payload = {
    source: `https://127.0.0.1:${port}/ignition${gzip ? '.gz' : ''}`,
    compression: gzip ? 'gzip' : undefined,
    httpHeaders: [{ name: 'Authorization', value: `Bearer ${token}` }],
  };
  const tls = { certificateAuthorities: [{ source: `data:;base64,${btoa(ca)}` }] };
  return { ignition: { version: '3.2.0', config: { merge: [payload] }, security: { tls } } };
}

/** Runs Ignition's fetch and files stages, and reports the result as the light client does. */
export async function fetchWithIgnition(request: RealRequest) {
  const { port, userData, signal } = request;
  const own = userData?.replace(/(?<=https:\/\/127\.0\.0\.1:)\d+/, `${port}`);
  const { code, log, root } = await bootNode(own ?? newUserData(request), { signal });

  const files = [...root].flatMap(([path, entry]) =>
    entry.kind === 'file' && !NOT_FROM_CONFIG.includes(path)
      ? [[path, entry.contents.toString()]]
      : [],
  );
  const failure = code === null ? 'waiting' : CUT.test(log) ? 'cut' : 'refused';
  const outcome: Outcome =
    code === 0
      ? { end: 'configured', files: Object.fromEntries(files) }
      : { end: failure, detail: log.trim().slice(-400) };
  return { outcome, retried: log.includes('attempt #2') };
}
