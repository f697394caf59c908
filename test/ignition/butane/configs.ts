import type { LocalFiles, TreeEntry } from '../../../src/ignition/butane/local-files.ts';
import { composePayload } from '../../../src/ignition/compose.ts';
import { bytesOf, dataUrl, listed, parse } from '../configs.ts';

export const ROLE = 'machineconfiguration.openshift.io/role';

/** Starts a config of a spec such as `fcos 1.6`. Its body starts on line 3. */
export function butane(spec: string, body = '') {
  const [variant, version] = spec.split(' ');
  const metadata = `\nmetadata: {name: 99-a, labels: {${ROLE}: worker}}`;
  const needsMetadata = variant === 'openshift' && !body.includes('metadata');
  return `variant: ${variant}\nversion: ${version}.0\n${body}${needsMetadata ? metadata : ''}\n`;
}

export const file = (content: string | Uint8Array, mode = 0o600) =>
  ({ kind: 'file', bytes: bytesOf(content), mode }) as const;

export const tree = (entries: Record<string, TreeEntry>) =>
  ({ kind: 'tree', entries: new Map(Object.entries(entries)) }) as const;

/** The Ignition resource that embedded data becomes. */
export const embedded = (content: string | Uint8Array) => ({
  source: dataUrl(content),
  compression: '',
});

export const LOCAL: LocalFiles = {
  files: new Map(
    Object.entries({
      motd: file('hello\r\n'),
      binary: file(Uint8Array.of(0xff, 0xff, 0)),
      keys: file('\ufeffssh-ed25519 B\r\n\r\nssh-ed25519 C'),
      'a.service': file('[Service]\nType=oneshot\n'),
      'child.ign': file('{"ignition":{"version":"3.0.0"},"passwd":{"users":[{"name":"child"}]}}'),
      absent: { kind: 'unreadable', reason: 'does not exist' } as const,
    }),
  ),
  trees: new Map(
    Object.entries({
      root: tree({
        'etc-old': file('old'),
        'etc/run': file('#!/bin/sh', 0o744),
        'etc/link': { kind: 'symlink', target: '../elsewhere' },
        etc: { kind: 'folder' },
      }),
      odd: tree({ pipe: { kind: 'unreadable', reason: 'is not a file' } }),
    }),
  ),
};

export function translate(content: string | Uint8Array, { name = 'a.bu', local = LOCAL } = {}) {
  const { payload, findings } = composePayload([{ name, bytes: bytesOf(content), local }]);
  const [errors, warnings] = [listed(findings), listed(findings, 'warning')];
  return { payload, findings, config: parse(payload), errors, warnings };
}
