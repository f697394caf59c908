import type { Logger } from 'pino';
import { Informer } from '../../kube/informer.ts';
import { type KubeObject, PREFIX } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resource.ts';
import { KIND_LABEL, type Metadata, type Secret } from './secret.ts';

/**
 * The parts of both have `kind: payload`, which keeps them out of every server's watch of Secrets.
 * A blob lacks a payload's label and annotation, so no server collects it as one.
 */
export type PartKind = 'payload' | 'blob';
const PART_KINDS: PartKind[] = ['payload', 'blob'];
const ALL_PARTS = `${KIND_LABEL}=payload`;

/**
 * The metadata of every payload's Secrets, kept by a watch, so that they can be fetched by name.
 * A list by label costs the API server a pass over the whole namespace. The index may be behind.
 */
export class PayloadIndex {
  readonly #api: Resource<Secret>;
  readonly #informer: Informer<Secret>;
  readonly #parts = new Map<string, KubeObject>();
  /** The names of the parts, by the selector that finds them. */
  readonly #names = new Map<string, Set<string>>();

  constructor(api: Resource<Secret>, log: Logger) {
    this.#api = api;
    this.#informer = new Informer(api, {
      labelSelector: ALL_PARTS,
      metadataOnly: true,
      onChange: (name, part) => {
        this.#remove(name);
        if (part) this.#add(part.metadata);
      },
      log,
    });
  }

  /** Resolves after the first list, and watches until `signal` aborts. */
  start(signal: AbortSignal): Promise<void> {
    return this.#informer.start(signal);
  }

  /** The parts that a selector such as `pilotlight.dev/payload=DIGEST` finds, or undefined while the watch is down. */
  partsOf(selector: string): KubeObject[] | undefined {
    if (!this.#informer.connected) return undefined;
    return [...(this.#names.get(selector) ?? [])].flatMap((name) => this.#parts.get(name) ?? []);
  }

  async allParts(): Promise<KubeObject[]> {
    if (this.#informer.connected) return [...this.#parts.values()];
    return (await this.#api.listMetadata({ labelSelector: ALL_PARTS })).items;
  }

  /** Records a part that the caller has just written or read. */
  offer(part: Secret): void {
    this.#informer.offer(part);
  }

  /** Records a part that the caller has just deleted. */
  retract({ name, uid }: Metadata): void {
    this.#informer.retract(name, uid);
  }

  #add({ name, uid, resourceVersion, labels, annotations }: Metadata): void {
    const label = selectorFor(labels);
    this.#parts.set(name, { metadata: { name, uid, resourceVersion, labels, annotations } });
    this.#names.set(label, (this.#names.get(label) ?? new Set<string>()).add(name));
  }

  #remove(name: string): void {
    const label = selectorFor(this.#parts.get(name)?.metadata.labels);
    const names = this.#names.get(label);
    this.#parts.delete(name);
    names?.delete(name);
    if (names?.size === 0) this.#names.delete(label);
  }
}

function selectorFor(labels: Metadata['labels'] = {}): string {
  const key = PART_KINDS.map((kind) => PREFIX + kind).find((one) => one in labels);
  return key ? `${key}=${labels[key] ?? ''}` : '';
}
