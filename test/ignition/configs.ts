import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { checkPayload } from '../../src/ignition/check.ts';
import { composePayload } from '../../src/ignition/compose.ts';
import type { Finding } from '../../src/ignition/finding.ts';

type Content = string | Uint8Array | object;

export function bytesOf(content: Content) {
  if (content instanceof Uint8Array) return content;
  return Buffer.from(typeof content === 'string' ? content : JSON.stringify(content));
}

export function parse(bytes: Uint8Array | undefined) {
  return bytes && JSON.parse(Buffer.from(bytes).toString());
}

export function ignition(sections: Record<string, unknown> = {}, version = '3.3.0') {
  return { ...sections, ignition: { version, ...(sections.ignition as object) } };
}

export function withFiles(...files: object[]) {
  return ignition({ storage: { files } });
}

export function machineConfig(name: string, role: string | undefined, spec: object) {
  const labels = { 'machineconfiguration.openshift.io/role': role };
  return { kind: 'MachineConfig', metadata: { name, labels }, spec };
}

export const dataUrl = (content: Content) =>
  `data:;base64,${Buffer.from(bytesOf(content)).toString('base64')}`;

export const gzipped = (content: Content) => ({
  source: dataUrl(gzipSync(bytesOf(content))),
  compression: 'gzip',
});

export const hashed = (content: Content, name = 'sha512') => ({
  hash: `${name}-${createHash(name).update(bytesOf(content)).digest('hex')}`,
});

/** Each finding of one severity as `code path`. */
export function listed(findings: Finding[], severity = 'error') {
  return findings
    .filter((finding) => finding.severity === severity)
    .map(({ code, path }) => (path ? `${code} ${path}` : code));
}

export function compose(files: Record<string, Content>, options = {}) {
  const result = composePayload(
    Object.entries(files).map(([name, content]) => ({ name, bytes: bytesOf(content) })),
    options,
  );
  const { payload, findings } = result;
  const [errors, warnings] = [listed(findings), listed(findings, 'warning')];
  return { ...result, config: parse(payload), errors, warnings };
}

export const errorsOf = (payload: Content) => listed(checkPayload(bytesOf(payload)).findings);
