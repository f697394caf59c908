import { X509Certificate } from 'node:crypto';

export interface ProxySettings {
  httpProxy?: string;
  httpsProxy?: string;
  noProxy?: string[];
}

export interface UserDataOptions {
  /** The server's base URL as nodes reach it, with or without a path prefix. */
  url: string;
  token: string;
  /** PEM certificates for the node to trust beside its system's. */
  ca?: string;
  compress?: boolean;
  proxy?: ProxySettings;
}

export type UserDataFormat = 'json' | 'karg';

const SIZE_LIMITS: Record<UserDataFormat, { bytes: number; of: string }[]> = {
  json: [
    { bytes: 16_384, of: 'AWS' },
    { bytes: 65_536, of: 'Azure and OpenStack' },
  ],
  karg: [{ bytes: 2048, of: 'the whole x86 kernel command line' }],
};

/** Builds the pointer config that sends a node to the server. Throws if `ca` is not valid PEM. */
export function userData({ url, token, ca, compress, proxy = {} }: UserDataOptions): object {
  const { origin, pathname } = new URL(url);
  const payload = {
    source: `${origin}${pathname.replace(/\/+$/, '')}/ignition${compress ? '.gz' : ''}`,
    ...(compress && { compression: 'gzip' }),
    httpHeaders: [{ name: 'Authorization', value: `Bearer ${headerSafe(token)}` }],
  };
  return {
    ignition: {
      version: '3.2.0',
      config: { merge: [payload] },
      ...(ca && { security: securitySection(ca) }),
      ...proxySection(proxy),
    },
  };
}

/** Uses a `data:` URL: it can carry a token and a CA, and avoids the client's 120 s limit. */
export function asKernelArgument(pointer: object): string {
  return `ignition.config.url=${dataUrl(JSON.stringify(pointer))}`;
}

/** Returns a warning for each platform that would refuse or truncate `text`. */
export function sizeWarnings(text: string, format: UserDataFormat): string[] {
  const size = Buffer.byteLength(text);
  return SIZE_LIMITS[format]
    .filter(({ bytes }) => size > bytes)
    .map(({ bytes, of }) => `the user data is ${size} bytes, over the limit of ${bytes} for ${of}`);
}

/**
 * Returns the distinct certificates in PEM text, in order, ignoring keys, comments and spacing.
 * Throws if there is none or one is damaged, with a message that can follow a file's name.
 */
export function parseBundle(pem: string): [X509Certificate, ...X509Certificate[]] {
  const blocks = pem.replace(/^[ \t]*#.*$/gm, '').split('-----BEGIN CERTIFICATE-----');
  const certificates = blocks.slice(1).map((block, index) => {
    const base64 = /^([^-]*)-----END CERTIFICATE-----/.exec(block)?.[1] ?? '';
    try {
      return new X509Certificate(Buffer.from(base64, 'base64'));
    } catch (cause) {
      throw new Error(`certificate ${index + 1} is damaged or cut off`, { cause });
    }
  });
  const [first, ...rest] = new Map(certificates.map((one) => [one.fingerprint256, one])).values();
  if (!first) throw new Error('no PEM certificate found');
  return [first, ...rest];
}

/** Writes only the PEM blocks. Ignition fails on anything after the last, even a blank line. */
export function formatBundle(certificates: X509Certificate[]): string {
  return certificates.map((certificate) => certificate.toString()).join('');
}

function securitySection(ca: string): object {
  return { tls: { certificateAuthorities: [{ source: dataUrl(formatBundle(parseBundle(ca))) }] } };
}

function proxySection({ httpProxy, httpsProxy, noProxy = [] }: ProxySettings): object {
  // A repeated entry is fatal to the client.
  const exceptions = [...new Set(noProxy)].filter(Boolean);
  const proxy = {
    ...(httpProxy && { httpProxy }),
    ...(httpsProxy && { httpsProxy }),
    ...(exceptions.length > 0 && { noProxy: exceptions }),
  };
  return Object.keys(proxy).length > 0 ? { proxy } : {};
}

/** With a newline in a header, the client retries for ever and never connects. */
function headerSafe(token: string): string {
  return /^[\w.~+/-]+=*$/.test(token) ? token : Buffer.from(token).toString('base64');
}

function dataUrl(text: string): string {
  return `data:;base64,${Buffer.from(text).toString('base64')}`;
}
