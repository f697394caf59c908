import { DIGEST, digestOf } from '../../base/digest.ts';
import { PilotlightError } from '../../base/errors.ts';
import { hasErrno } from '../../base/system-errors.ts';
import type { PayloadStore } from '../../pools/store.ts';
import type { StateDirectory } from './state-directory.ts';

/** Stores payloads as they are served, or blobs, each in a file named after its digest. */
export class PayloadFiles implements PayloadStore {
  readonly #state: StateDirectory;
  readonly #folder: string;

  constructor(state: StateDirectory, folder: 'payloads' | 'blobs' = 'payloads') {
    this.#folder = folder;
    this.#state = state;
  }

  async put(digest: string, bytes: Buffer): Promise<void> {
    await this.#state.write(this.#fileOf(digest), bytes);
  }

  async read(digest: string): Promise<Buffer> {
    const file = this.#fileOf(digest);
    const bytes = await this.#state.read(file).catch((error: unknown) => {
      // EIO counts as a lost payload, so that a new copy is written to other disk blocks.
      if (!(error instanceof Error && hasErrno(error.cause, 'EIO'))) throw error;
      throw new PilotlightError('PayloadLost', error.message, { cause: error });
    });
    if (bytes && digestOf(bytes) === digest) return bytes;
    const cause = bytes ? 'does not match its digest' : 'is gone';
    throw new PilotlightError('PayloadLost', `${file} in the state directory ${cause}`);
  }

  async list(): Promise<string[]> {
    return (await this.#state.list(this.#folder)).filter((name) => DIGEST.test(name));
  }

  async delete(digest: string): Promise<void> {
    await this.#state.remove(this.#fileOf(digest));
  }

  #fileOf(digest: string): string {
    if (!DIGEST.test(digest)) throw new TypeError('a payload is named by its SHA-256 in hex');
    return `${this.#folder}/${digest}`;
  }
}
