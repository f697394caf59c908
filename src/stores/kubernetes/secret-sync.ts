import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { inBatches } from '../../base/batches.ts';
import { PilotlightError } from '../../base/errors.ts';
import { ignoreStatus } from '../../kube/errors.ts';
import type { Informer } from '../../kube/informer.ts';
import { isNewer } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resource.ts';
import { KIND_LABEL, type Metadata, ownSecret, type Secret } from './secret.ts';

export const WITHOUT_PAYLOADS = `${KIND_LABEL}!=payload`;

const INTERVAL_MS = 1000;
/** A node waits for the sync, and is better off with an early 503. */
const LIST_TIMEOUT_MS = 3000;
const MARKER_TIMEOUT_MS = 2000;
const MARKER = 'pilotlight-sync-marker';
/** Even for a list of metadata, the API server may read every Secret whole from etcd. */
const MAX_LISTED_BYTES = 4 * 1024 * 1024;

export interface SecretSyncOptions {
  api: Resource<Secret>;
  informer: Informer<Secret>;
  keep: (metadata: Metadata) => boolean;
  /** Reads one Secret into the informer. */
  read: (name: string) => Promise<unknown>;
}

/**
 * Brings an informer of Secrets up to date on demand. In a small namespace it compares a list.
 * In a large one it writes a marker Secret, and waits for the watch to deliver that write, which
 * comes after every earlier change. No read can do this at a constant cost: token Secrets have no
 * label to select by, and the API server's watch cache does not say whether it is behind etcd.
 */
export class SecretSync {
  readonly #options: SecretSyncOptions;
  #next: Promise<void> | undefined;
  #startedAt = -Infinity;

  constructor(options: SecretSyncOptions) {
    this.#options = options;
  }

  /** Resolves once the informer is no older than this call. Callers share one sync a second. */
  run(): Promise<void> {
    this.#next ??= this.#runWhenDue();
    return this.#next;
  }

  async #runWhenDue(): Promise<void> {
    await sleep(Math.max(0, this.#startedAt + INTERVAL_MS - performance.now()));
    // Whoever calls from here on needs a sync that begins later than this one.
    this.#next = undefined;
    this.#startedAt = performance.now();

    const { informer } = this.#options;
    const useMarker = informer.connected && informer.totalSize > MAX_LISTED_BYTES;
    // The list needs neither a working watch nor room in the quota.
    if (useMarker && (await this.#awaitMarker().catch(() => false))) return;
    await this.#compareList();
  }

  async #awaitMarker(): Promise<boolean> {
    const { api, informer } = this.#options;
    const deadline = performance.now() + MARKER_TIMEOUT_MS;
    const options = { timeoutMs: MARKER_TIMEOUT_MS };
    const marker = ownSecret('sync', MARKER, { data: { nonce: randomUUID() } });
    const check = api.restores.beginCheck(api.kind);
    const { metadata } =
      (await api.patch(MARKER, marker, options).catch(ignoreStatus(404))) ??
      (await api.create(marker, options));
    check(metadata.resourceVersion);
    return informer.waitFor(metadata.resourceVersion, deadline - performance.now());
  }

  async #compareList(): Promise<void> {
    const { api, informer, keep, read } = this.#options;
    const { reached } = informer;
    const held = new Map(informer.names().map((name) => [name, informer.version(name)]));
    const { items } = await api.listMetadata({
      labelSelector: WITHOUT_PAYLOADS,
      timeoutMs: LIST_TIMEOUT_MS,
    });
    const listed = new Map(
      items.filter((item) => keep(item.metadata)).map(({ metadata }) => [metadata.name, metadata]),
    );

    // A version that the watch has passed without delivering it is from after a restore, even if
    // the list's own version has caught up since.
    const wasMissed = ({ name, resourceVersion }: Metadata): boolean =>
      !isNewer(resourceVersion, reached) && held.get(name)?.resourceVersion !== resourceVersion;
    if (!informer.outdated && [...listed.values()].some(wasMissed)) api.restores.report();
    if (informer.outdated && !(await informer.waitFor('', LIST_TIMEOUT_MS))) {
      const message = 'the cluster was restored from a backup, and is being read again';
      throw new PilotlightError('Unavailable', message);
    }

    await inBatches(new Set([...held.keys(), ...listed.keys()]), async (name) => {
      const [ours, theirs] = [informer.version(name), listed.get(name)];
      const current =
        ours && theirs ? !isNewer(theirs.resourceVersion, ours.resourceVersion) : !ours && !theirs;
      if (!current) await read(name);
    });
  }
}
