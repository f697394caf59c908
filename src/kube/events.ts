import type { Logger } from 'pino';
import { digestOf } from '../base/digest.ts';
import { messageOf } from '../base/errors.ts';
import type { KubeClient } from './client.ts';
import { hasStatus, ignoreStatus } from './errors.ts';
import { MANAGED_BY } from './objects.ts';

const MAX_QUEUED = 256;
/** A namespace may queue this many although others have filled the queue. */
const RESERVED_PER_NAMESPACE = 16;
const MAX_MESSAGE_LENGTH = 1024;
const MAX_NAME_PREFIX_LENGTH = 200;

export interface InvolvedObject {
  apiVersion: string;
  kind: string;
  name: string;
  /** The Event is stored here too. It is the client's own namespace by default. */
  namespace?: string | undefined;
  uid: string;
  /** With it, equal Events on one version are stored once, whichever replicas record them. */
  resourceVersion?: string;
}

export interface EventContent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** Writes Events one at a time in the background. An Event that cannot be written is dropped. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #log: Logger;
  #sent: Promise<void> = Promise.resolve();
  /** The namespace of each Event that waits or is being written, oldest first. */
  readonly #queued: string[] = [];
  #failing = false;

  constructor(client: KubeClient, { log }: { log: Logger }) {
    this.#client = client;
    this.#log = log;
  }

  record(involvedObject: InvolvedObject, content: EventContent): void {
    const { namespace = this.#client.namespace } = involvedObject;
    if (!this.#hasRoomFor(namespace)) return;
    const event = toEvent(namespace, involvedObject, content);
    this.#queued.push(namespace);
    this.#sent = this.#sent
      .then(() => this.#send(namespace, event))
      .finally(() => this.#queued.shift());
  }

  /** Resolves once every Event recorded so far has been written or dropped. */
  settled(): Promise<void> {
    return this.#sent;
  }

  #hasRoomFor(namespace: string): boolean {
    if (this.#queued.length < MAX_QUEUED) return true;
    return this.#queued.filter((one) => one === namespace).length < RESERVED_PER_NAMESPACE;
  }

  async #send(namespace: string, event: object): Promise<void> {
    try {
      await this.#client.resource('events', namespace).create(event).catch(ignoreStatus(409));
      this.#failing = false;
    } catch (error) {
      // A 403 may be a full quota or a Role that is being replaced, so the next Event is tried too.
      const message = hasStatus(error, 403) ? 'events are forbidden' : 'could not record an event';
      if (!this.#failing) this.#log.warn({ cause: messageOf(error) }, message);
      this.#failing = true;
    }
  }
}

function toEvent(namespace: string, involved: InvolvedObject, content: EventContent): object {
  const { name, uid, resourceVersion } = involved;
  const { type, reason, message } = content;
  const now = new Date().toISOString();
  const digest = digestOf(JSON.stringify([uid, resourceVersion ?? now, reason, message]));
  const prefix = name.slice(0, MAX_NAME_PREFIX_LENGTH).replace(/[.-]+$/, '');
  return {
    metadata: { name: `${prefix}.${digest.slice(0, 16)}`, labels: MANAGED_BY },
    involvedObject: { ...involved, namespace },
    type,
    reason,
    message: message.slice(0, MAX_MESSAGE_LENGTH),
    source: { component: 'pilotlight' },
    count: 1,
    firstTimestamp: now,
    lastTimestamp: now,
  };
}
