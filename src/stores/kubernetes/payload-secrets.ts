import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { digestOf } from '../../base/digest.ts';
import { PilotlightError } from '../../base/errors.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import { MAX_CONFIG_BYTES } from '../../ignition/limits.ts';
import { ignoreStatus } from '../../kube/errors.ts';
import { type KubeObject, PREFIX } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resource.ts';
import type { PayloadStore } from '../../pools/store.ts';
import { DIGEST, RECORD_FORMATS } from '../records.ts';
import {
  bytesAt,
  FORMAT_ANNOTATION,
  KIND_LABEL,
  ownSecret,
  patchFor,
  type Secret,
} from './secret.ts';

const compress = promisify(gzip);
const decompress = promisify(gunzip);

const PART_BYTES = 1_000_000;
const PART_KEY = 'part';
/** A label is too short for a whole digest, so the annotation of the same name has that. */
const PAYLOAD = `${PREFIX}payload`;
const SHORT_DIGEST_LENGTH = 32;
const NAME = /^(pilotlight-payload-\w+-\w+)-(\d+)$/;
const TIMEOUT_MS = 30_000;

/**
 * Payloads, gzipped and split over Secrets. Two builds of zlib may pack one payload differently,
 * so a part's name also has a digest of the gzip bytes, which keeps the copies apart.
 */
export class PayloadSecrets implements PayloadStore {
  readonly #api: Resource<Secret>;
  readonly #mutex = new KeyedMutex();

  constructor(api: Resource<Secret>) {
    this.#api = api;
  }

  put(digest: string, bytes: Buffer): Promise<void> {
    return this.#mutex.runExclusive(digest, async () => {
      const present = await this.#parts(digest);
      if (await assemble(present, digest)) return;
      refuseIfNewer(present, digest);
      const packed = await compress(bytes);
      const copy = `pilotlight-payload-${shorten(digest)}-${digestOf(packed).slice(0, 8)}`;
      for (let index = 0; index * PART_BYTES < packed.length; index++) {
        const name = `${copy}-${index}`;
        const part = packed.subarray(index * PART_BYTES, (index + 1) * PART_BYTES);
        const known = present.find(({ metadata }) => metadata.name === name);
        await this.#putPart(digest, name, part, known);
      }
    });
  }

  /** Rejects with `PayloadLost` only if storing the payload again would help. */
  async read(digest: string): Promise<Buffer> {
    const parts = await this.#parts(digest);
    const bytes = await assemble(parts, digest);
    if (bytes) return bytes;
    refuseIfNewer(parts, digest);
    const message = `the Secrets of payload ${digest.slice(0, 12)} are gone or damaged`;
    throw new PilotlightError('PayloadLost', message);
  }

  /** Resolves to undefined if no copy is readable. Rejects if the API server cannot be asked. */
  async find(digest: string): Promise<Buffer | undefined> {
    return assemble(await this.#parts(digest), digest);
  }

  async list(): Promise<string[]> {
    const { items } = await this.#api.listMetadata({ labelSelector: `${KIND_LABEL}=payload` });
    const digests = items.map((part) => (isNewerFormat(part) ? '' : digestIn(part)));
    return [...new Set(digests)].filter((digest) => DIGEST.test(digest));
  }

  delete(digest: string): Promise<void> {
    return this.#mutex.runExclusive(digest, async () => {
      const { items } = await this.#api.listMetadata({ labelSelector: selectorOf(digest) });
      for (const { metadata } of items.filter((part) => !isNewerFormat(part))) {
        const { name, uid, resourceVersion } = metadata;
        await this.#api.delete(name, { uid, resourceVersion });
      }
    });
  }

  async #parts(digest: string): Promise<Secret[]> {
    const options = { labelSelector: selectorOf(digest), timeoutMs: TIMEOUT_MS };
    return (await this.#api.list(options)).items;
  }

  async #putPart(digest: string, name: string, part: Buffer, known?: Secret): Promise<void> {
    const options = { timeoutMs: TIMEOUT_MS };
    const edits = { annotations: { [PAYLOAD]: digest }, data: { [PART_KEY]: part } };
    const fresh = ownSecret('payload', name, edits, { [PAYLOAD]: shorten(digest) });
    if (!known && (await this.#api.create(fresh, options).catch(ignoreStatus(409)))) return;

    // Another writer created the part, or it is damaged, perhaps only in the label that selects it.
    const present = known ?? (await this.#api.get(name, options));
    const found = present?.metadata.labels?.[PAYLOAD] === shorten(digest);
    if (found && !patchFor(present, edits)) return;
    if (present) {
      const { uid, resourceVersion } = present.metadata;
      await this.#api.delete(name, { uid, resourceVersion });
    }
    await this.#api.create(fresh, options);
  }
}

/** Unpacks the first copy among `parts` that is complete and matches the digest. */
async function assemble(parts: Secret[], digest: string): Promise<Buffer | undefined> {
  const copies = new Map<string, { index: number; bytes: Buffer }[]>();
  for (const part of parts) {
    const [, copy, index] = NAME.exec(part.metadata.name) ?? [];
    const bytes = bytesAt(part, PART_KEY);
    if (!copy || !bytes || isNewerFormat(part)) continue;
    copies.set(copy, [...(copies.get(copy) ?? []), { index: Number(index), bytes }]);
  }
  for (const copy of copies.values()) {
    const packed = Buffer.concat(copy.sort((a, b) => a.index - b.index).map(({ bytes }) => bytes));
    const payload = await decompress(packed, { maxOutputLength: MAX_CONFIG_BYTES }).catch(
      () => undefined,
    );
    if (payload && digestOf(payload) === digest) return payload;
  }
  return undefined;
}

function refuseIfNewer(parts: Secret[], digest: string): void {
  if (!parts.some(isNewerFormat)) return;
  const message = `payload ${digest.slice(0, 12)} was stored by a newer Pilotlight`;
  throw new PilotlightError('Unavailable', message);
}

function shorten(digest: string): string {
  return digest.slice(0, SHORT_DIGEST_LENGTH);
}

function selectorOf(digest: string): string {
  return `${PAYLOAD}=${shorten(digest)}`;
}

function digestIn({ metadata }: KubeObject): string {
  return metadata.annotations?.[PAYLOAD] ?? '';
}

function isNewerFormat({ metadata }: KubeObject): boolean {
  return Number(metadata.annotations?.[FORMAT_ANNOTATION]) > RECORD_FORMATS.payload;
}
