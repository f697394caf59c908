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
