import type { Logger } from 'pino';
import type { Catalog } from '../../pools/catalog.ts';
import { PilotlightError } from '../../pools/errors.ts';
import type { NodeToken } from '../../pools/node-token.ts';
import { tokenId } from '../../pools/token.ts';
import { nodeTokenSchema } from '../records.ts';
import { RecordFolder } from './record-folder.ts';
import type { StateDirectory } from './state-directory.ts';
import { Turns } from '../turns.ts';

/** Node tokens, one file each, so that spending one costs the same however many there are. */
export class NodeTokenRecords {
  readonly #catalog: Catalog;
  readonly #files: RecordFolder<NodeToken>;
  readonly #turns = new Turns();

  constructor(state: StateDirectory, catalog: Catalog, log: Logger) {
    this.#catalog = catalog;
    this.#files = new RecordFolder<NodeToken>(state, log, {
      folder: 'node-tokens',
      schema: nodeTokenSchema,
      nameOf: ({ digest }) => digest,
    });
  }

  get damage(): ReadonlyMap<string, string> {
    return this.#files.damage;
  }

  async load(): Promise<void> {
    for (const token of await this.#files.readAll()) this.#catalog.putNodeToken(token);
  }

  /** Looks again at the damaged records. */
  retry(): void {
    for (const digest of this.damage.keys()) {
      const token = this.#files.read(digest);
      if (token) this.#catalog.putNodeToken(token);
    }
  }

  create(token: NodeToken): Promise<void> {
    return this.#turns.take(token.digest, async () => {
      if (this.#catalog.nodeToken(token.digest) ?? this.damage.has(token.digest)) {
        throw new PilotlightError('Conflict', `token ${tokenId(token.digest)} exists already`);
      }
      await this.#put(token);
    });
  }

  update(
    digest: string,
    change: (token: NodeToken) => NodeToken | undefined,
  ): Promise<NodeToken | undefined> {
    return this.#turns.take(digest, async () => {
      const token = this.#catalog.nodeToken(digest);
      const changed = token && change(token);
      if (changed) await this.#put(changed);
      return changed;
    });
  }

  delete(digest: string): Promise<void> {
    return this.#turns.take(digest, async () => {
      if (!this.#catalog.nodeToken(digest)) return;
      await this.#files.remove(digest);
      this.#catalog.removeNodeToken(digest);
    });
  }

  async #put(token: NodeToken): Promise<void> {
    await this.#files.write(token);
    this.#catalog.putNodeToken(token);
  }
}
