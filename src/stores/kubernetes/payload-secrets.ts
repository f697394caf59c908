import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { asBuffer } from '../../base/bytes.ts';
import { DIGEST, digestOf } from '../../base/digest.ts';
import { PilotlightError } from '../../base/errors.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import { MAX_CONFIG_BYTES } from '../../ignition/limits.ts';
import { ignoreStatus } from '../../kube/errors.ts';
import { type KubeObject, PREFIX } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resource.ts';
import type { PayloadStore } from '../../pools/store.ts';
import { RECORD_FORMATS } from '../records.ts';
import type { PartKind, PayloadIndex } from './payload-index.ts';
import { bytesAt, FORMAT_ANNOTATION, ownSecret, patchFor, type Secret } from './secret.ts';

const compress = promisify(gzip);
const decompress = promisify(gunzip);

const PART_BYTES = 1_000_000;
const PART_KEY = 'part';
const SHORT_DIGEST_LENGTH = 32;
const NAME = /^(pilotlight-\w+-\w+-\w+)-(\d+)$/;
const TIMEOUT_MS = 30_000;

/**
 * Payloads or blobs, gzipped and split over Secrets. Two builds of zlib may pack one payload differently,
 * so a part's name also has a digest of the gzip bytes, which keeps the copies apart.
 */
export class PayloadSecrets implements PayloadStore {
  readonly #api: Resource<Secret>;
  readonly #index: PayloadIndex;
  readonly #kind: PartKind;
  /** A label is too short for a whole digest, so the annotation of the same name has that. */
  readonly #label: string;
  readonly #mutex = new KeyedMutex();

  constructor(api: Resource<Secret>, index: PayloadIndex, kind: PartKind = 'payload') {
    this.#kind = kind;
    this.#label = PREFIX + kind;
    this.#api = api;
    this.#index = index;
  }

  put(digest: string, bytes: Buffer): Promise<void> {
    return this.#mutex.runExclusive(digest, async () => {
      // If the index is behind, the worst outcome is a second copy.
      const isNew = this.#index.partsOf(this.#selectorOf(digest))?.length === 0;
      const { parts: present, bytes: stored } = isNew ? { parts: [] } : await this.#load(digest);
      if (stored) return;
      refuseIfNewer(present, digest);
      const packed = await compress(bytes);
      const copy = `pilotlight-${this.#kind}-${shorten(digest)}-${digestOf(packed).slice(0, 8)}`;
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
    const { parts, bytes } = await this.#load(digest);
    if (bytes) return bytes;
    refuseIfNewer(parts, digest);
    const message = `the Secrets of ${this.#kind} ${digest.slice(0, 12)} are gone or damaged`;
    throw new PilotlightError('PayloadLost', message);
  }

  /** Resolves to undefined if no copy is readable. Rejects if the API server cannot be asked. */
  async find(digest: string): Promise<Buffer | undefined> {
    return (await this.#load(digest)).bytes;
  }

  async list(): Promise<string[]> {
    const parts = await this.#index.allParts();
    const digests = parts.map((part) =>
      isNewerFormat(part) ? '' : (part.metadata.annotations?.[this.#label] ?? ''),
    );
    return [...new Set(digests)].filter((digest) => DIGEST.test(digest));
  }

  delete(digest: string): Promise<void> {
    return this.#mutex.runExclusive(digest, async () => {
      const parts =
        this.#index.partsOf(this.#selectorOf(digest)) ??
        (await this.#api.listMetadata({ labelSelector: this.#selectorOf(digest) })).items;
      for (const part of parts) if (!isNewerFormat(part)) await this.#deletePart(part);
    });
  }

  #selectorOf(digest: string): string {
    return `${this.#label}=${shorten(digest)}`;
  }

  /** The index may be behind, so only a list can show that no copy is readable. */
  async #load(digest: string): Promise<{ parts: Secret[]; bytes?: Buffer }> {
    const options = { timeoutMs: TIMEOUT_MS };
    const indexed: Secret[] = [];
    for (const { metadata } of this.#index.partsOf(this.#selectorOf(digest)) ?? []) {
      const part = await this.#api.get(metadata.name, options);
      if (part?.metadata.labels?.[this.#label] === shorten(digest)) indexed.push(part);
    }
    const bytes = await assemble(indexed, digest);
    if (bytes) return { parts: indexed, bytes };
    const { items } = await this.#api.list({ ...options, labelSelector: this.#selectorOf(digest) });
    return { parts: items, bytes: await assemble(items, digest) };
  }

  /** A part that has changed since it was seen stays, and the call fails with 409. */
  async #deletePart({ metadata }: KubeObject): Promise<void> {
    const { name, uid, resourceVersion } = metadata;
    await this.#api.delete(name, { uid, resourceVersion });
    this.#index.retract(metadata);
  }

  async #putPart(digest: string, name: string, part: Buffer, known?: Secret): Promise<void> {
    const options = { timeoutMs: TIMEOUT_MS };
    const edits = { annotations: { [this.#label]: digest }, data: { [PART_KEY]: part } };
    const fresh = ownSecret('payload', name, edits, { [this.#label]: shorten(digest) });
    const create = async (): Promise<true> => {
      this.#index.offer(await this.#api.create(fresh, options));
      return true;
    };
    if (!known && (await create().catch(ignoreStatus(409)))) return;

    // Another writer created the part, or it is damaged, perhaps only in the label that selects it.
    const present = known ?? (await this.#api.get(name, options));
    if (present) refuseIfNewer([present], digest);
    const found = present?.metadata.labels?.[this.#label] === shorten(digest);
    if (found && !patchFor(present, edits)) return;
    if (present) await this.#deletePart(present);
    await create();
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
    if (!payload || digestOf(payload) !== digest) continue;
    // A small payload is part of a 16 KiB chunk, all of which the cache would keep.
    return payload.length < payload.buffer.byteLength ? asBuffer(new Uint8Array(payload)) : payload;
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

function isNewerFormat({ metadata }: KubeObject): boolean {
  return Number(metadata.annotations?.[FORMAT_ANNOTATION]) > RECORD_FORMATS.payload;
}
