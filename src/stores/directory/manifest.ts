import * as z from 'zod';
import { decodeRecord, encodeRecord } from '../records.ts';
import type { StateDirectory } from './state-directory.ts';

export const MANIFEST = 'state.json';

const schema = z.strictObject({
  /** The last `--pools` path, which tells a directory that has vanished from a mistyped path. */
  poolsDir: z.string(),
});

/** The manifest's format number also covers payloads and credentials, whose files have none. */
type Manifest = z.infer<typeof schema>;

/** Resolves to undefined for a directory that has not been used yet. */
export async function readManifest(state: StateDirectory): Promise<Manifest | undefined> {
  const bytes = await state.read(MANIFEST);
  if (!bytes) return undefined;
  const decoded = decodeRecord('manifest', schema, bytes.toString());
  if (decoded.kind === 'ok') return decoded.value;
  const advice = decoded.kind === 'damaged' ? '; restore or delete it' : '';
  throw state.badSetting(`${MANIFEST} ${decoded.problem}${advice}`);
}

export function writeManifest(state: StateDirectory, manifest: Manifest): Promise<void> {
  return state.write(MANIFEST, encodeRecord('manifest', schema, manifest));
}

/** Has the manifest written again whenever it is deleted. */
export function keepManifest(state: StateDirectory, manifest: Manifest): void {
  state.addRestorer(() =>
    state.restoreFile(MANIFEST, () => encodeRecord('manifest', schema, manifest)),
  );
}
