import { encodeDataUrl } from './syntax/data-url.ts';

/** The kernel's limit. systemd ignores a longer name. */
export const MAX_HOSTNAME_LENGTH = 64;
const LABEL = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/i;

export function isHostname(text: string): boolean {
  return text.length <= MAX_HOSTNAME_LENGTH && text.split('.').every((label) => LABEL.test(label));
}

/** The `source` of `/etc/hostname` in a payload. */
export function hostnameSource(hostname: string): string {
  return encodeDataUrl(`${hostname}\n`);
}

/** Replaces the host name `from`, which must occur only once in the payload, with a valid `to`. */
export function renameHost(payload: Buffer, from: string, to: string): Buffer {
  const old = hostnameSource(from);
  const at = payload.lastIndexOf(old);
  if (at < 0) throw new Error('the payload lacks the host name that was put in it');
  const [before, after] = [payload.subarray(0, at), payload.subarray(at + old.length)];
  return Buffer.concat([before, Buffer.from(hostnameSource(to)), after]);
}
