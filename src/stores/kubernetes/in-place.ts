import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import { digestOf } from '../../base/digest.ts';
import { tryParseJson } from '../../base/json.ts';
import { ignoreStatus } from '../../kube/errors.ts';
import type { HostedControlPlane } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resource.ts';
import type { Pool } from '../../pools/pool.ts';
import { bytesAt, type Secret } from './secret.ts';
import { isPacked, unpack } from './source.ts';

const compress = promisify(gzip);

/** The in-place upgrader of these releases compresses `payload` itself. */
const PLAIN_RELEASES = /^4\.1[45]\./;
/** How long the control plane's release is cached, and how often it is checked for an upgrade. */
export const RELEASE_CHECK_MS = 60_000;

/** How the key `payload` is encoded: as it is, or as base64 of gzip. */
export type PayloadEncoding = 'plain' | 'gzip';

/** Finds the encoding that the upgrader expects. It depends on the control plane's release. */
export class UpgraderEncoding {
  readonly #controlPlanes: Resource<HostedControlPlane>;
  readonly #setting: PayloadEncoding | 'auto';
  #cached: { encoding: PayloadEncoding | undefined; until: number } | undefined;

  constructor(controlPlanes: Resource<HostedControlPlane>, setting: PayloadEncoding | 'auto') {
    this.#controlPlanes = controlPlanes;
    this.#setting = setting;
  }

  /** Whether the control plane may yet report a release that needs another encoding. */
  get mayChange(): boolean {
    return this.#cached !== undefined && this.#cached.encoding !== 'gzip';
  }

  /** Resolves to undefined if no HostedControlPlane can be read, or it has no version yet. */
  async get(): Promise<PayloadEncoding | undefined> {
    if (this.#setting !== 'auto') return this.#setting;
    if (this.#cached && performance.now() < this.#cached.until) return this.#cached.encoding;
    const list = await this.#controlPlanes.list().catch(ignoreStatus(403, 404));
    const version = list?.items[0]?.status?.versionStatus?.desired?.version;
    const encoding = version ? (PLAIN_RELEASES.test(version) ? 'plain' : 'gzip') : undefined;
    this.#cached = { encoding, until: performance.now() + RELEASE_CHECK_MS };
    return encoding;
  }
}

export interface InPlaceSources {
  readPayload: (digest: string) => Promise<Buffer | undefined>;
  encoding: () => Promise<PayloadEncoding | undefined>;
}

/**
 * The value for the key `payload`, or undefined if the payload cannot be read.
 *
 * A NodePool's Secret stands for one target version, and the upgrader copies `payload` to the
 * hosted cluster on every pass. So its first payload stays, whichever server wrote it. Otherwise
 * nodes would reach the same version with different configs.
 */
export async function inPlacePayload(
  secret: Secret,
  { managed, render }: Pool,
  { readPayload, encoding }: InPlaceSources,
): Promise<string | Buffer | undefined> {
  const stored = storedPayload(secret);
  const wanted = (managed ? await encoding() : undefined) ?? stored?.encoding ?? 'gzip';
  const kept = stored && (managed || digestOf(stored.bytes) === render?.digest);
  if (kept && stored.encoding === wanted) return stored.value;

  const bytes = kept ? stored.bytes : render && (await readPayload(render.digest));
  if (!bytes || wanted === 'plain') return bytes;
  return (await compress(bytes, { level: constants.Z_BEST_COMPRESSION })).toString('base64');
}

/** Undefined if the key `payload` is absent or damaged. */
function storedPayload(
  secret: Secret,
): { value: Buffer; bytes: Buffer; encoding: PayloadEncoding } | undefined {
  const value = bytesAt(secret, 'payload');
  if (!value) return undefined;
  if (!isPacked(value)) {
    const whole = tryParseJson(value.toString()) !== undefined;
    return whole ? { value, bytes: value, encoding: 'plain' } : undefined;
  }
  try {
    return { value, bytes: unpack(value), encoding: 'gzip' };
  } catch {
    return undefined;
  }
}
