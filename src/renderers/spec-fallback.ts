import { NEWEST_SPEC } from '../ignition/spec.ts';
import type { Rendered } from '../render/renderer.ts';
import {
  DEFAULT_SPEC,
  download,
  type DownloadOptions,
  redactedUrl,
  StatusError,
} from './download.ts';

/**
 * Downloads a config in the default spec, or else in the newest. A machine-config-server answers
 * 500 if it cannot express a config in the spec that was asked for.
 */
export async function downloadInAnySpec(url: URL, options: DownloadOptions): Promise<Rendered> {
  try {
    return { bytes: await download(url, options), warnings: [] };
  } catch (error) {
    if (!(error instanceof StatusError && error.status === 500)) throw error;
    const server = options.name ?? redactedUrl(url);
    const warning = `${server} could not serve this config in spec ${DEFAULT_SPEC}, and used its newest`;
    return { bytes: await download(url, { ...options, spec: NEWEST_SPEC }), warnings: [warning] };
  }
}
