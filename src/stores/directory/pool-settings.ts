import * as z from 'zod';
import { SETTINGS_FILE } from '../../ignition/folder.ts';
import { checkInFrom, checkInSchema } from '../../pools/check-in.ts';
import type { FolderSettings } from '../../pools/pool-reader.ts';
import { publishFrom, publishSchema } from '../../pools/publish-mode.ts';
import { durationSchema, rolesSchema } from '../../pools/setting-schemas.ts';
import type { CheckInSetting, PublishMode, RendererName } from '../../pools/source.ts';

/** The file is parsed on the main thread, in time that grows with the square of its key count. */
const MAX_LENGTH = 16_384;
const DEFAULT_REFRESH_MS = 300_000;
const MIN_REFRESH_MS = 1000;
const INCLUDE_HINT = 'must be a list of files or folders, such as [../../shared]';

// No message repeats a value: a URL may hold a password.
const schema = z.strictObject(
  {
    roles: rolesSchema,
    url: z.url({ protocol: /^https?$/, error: 'must be an http:// or https:// URL' }),
    caFile: z.string('must be a file name').min(1, 'must be a file name'),
    refreshEvery: durationSchema.refine((ms) => ms >= MIN_REFRESH_MS, 'must be 1s or more'),
    include: z.array(z.string(INCLUDE_HINT).min(1, INCLUDE_HINT), INCLUDE_HINT),
    filesDir: z.string('must be a folder name').min(1, 'must be a folder name'),
    ...checkInSchema.shape,
    ...publishSchema.shape,
  },
  'must hold "key: value" lines',
);

interface CommonSettings {
  checkIn?: CheckInSetting;
  publish?: PublishMode;
}

export type PoolSettings =
  | ({ kind: 'merge'; roles?: string[] } & CommonSettings & FolderSettings)
  | ({ kind: 'url'; url: string; caFile: string | undefined; refreshMs: number } & CommonSettings)
  | { kind: 'invalid'; renderer: RendererName; message: string };

/** Reads the text of a `pool.yaml`. The first problem is reported, with its line and column. */
export async function parsePoolSettings(text: string): Promise<PoolSettings> {
  if (text.length > MAX_LENGTH) {
    const message = `${SETTINGS_FILE}: ${text.length} characters, over the limit of ${MAX_LENGTH}`;
    return { kind: 'invalid', renderer: 'merge', message };
  }
  const { isMap, isScalar, LineCounter, parseDocument } = (await import('yaml')).default;
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, logLevel: 'error' });
  const keys = isMap(document.contents) ? document.contents.items.map(({ key }) => key) : [];
  const offsetOf = (name: unknown): number | undefined =>
    keys.find((key) => isScalar(key) && String(key.value) === name)?.range[0];
  const invalid = (offset: number | undefined, cause: string): PoolSettings => {
    const { line, col } = lineCounter.linePos(offset ?? 0);
    const renderer = offsetOf('url') === undefined ? 'merge' : 'url';
    return { kind: 'invalid', renderer, message: `${SETTINGS_FILE}:${line}:${col}: ${cause}` };
  };

  const [error] = [...document.errors, ...document.warnings];
  if (error) {
    // The library's own message may quote the text.
    return invalid(error.pos[0], `not valid YAML (${error.code.toLowerCase().replace(/_/g, ' ')})`);
  }
  let value: unknown;
  try {
    value = document.toJS() ?? {};
  } catch {
    return invalid(0, 'not valid YAML (an alias is unknown or expands too far)');
  }

  const { data, error: refusal } = schema.partial().safeParse(value);
  if (!data) {
    const [issue] = refusal.issues;
    if (issue?.code === 'unrecognized_keys') {
      return invalid(offsetOf(issue.keys[0]), unknownKeyMessage(issue));
    }
    return invalid(offsetOf(issue?.path[0]), [issue?.path[0], issue?.message].join(' ').trim());
  }

  const { url, caFile, refreshEvery, checkIn, checkInWithin, publish, ...mergeSettings } = data;
  if (checkInWithin !== undefined && checkIn === undefined) {
    return invalid(offsetOf('checkInWithin'), 'checkInWithin needs checkIn');
  }
  if (publish === 'booted' && !checkIn) {
    return invalid(offsetOf('publish'), 'publish: booted needs checkIn: true');
  }
  const common = { ...checkInFrom({ checkIn, checkInWithin }), ...publishFrom({ publish }) };
  if (url === undefined) {
    const stray = (['caFile', 'refreshEvery'] as const).find((key) => data[key] !== undefined);
    if (stray) return invalid(offsetOf(stray), `${stray} needs url`);
    return { kind: 'merge', ...mergeSettings, ...common };
  }
  const [stray] = Object.keys(mergeSettings);
  if (stray) return invalid(offsetOf(stray), `${stray} cannot be used together with url`);
  return { kind: 'url', url, caFile, refreshMs: refreshEvery ?? DEFAULT_REFRESH_MS, ...common };
}

function unknownKeyMessage({ keys: [key = ''] }: { keys: string[] }): string {
  const named = /^[\w-]{1,40}$/.test(key) ? ` "${key}"` : '';
  return `unknown key${named}; the keys are ${Object.keys(schema.shape).join(', ')}`;
}
