import type { UrlSource } from '../pools/source.ts';
import { type Renderer, RenderError, renderKey } from '../render/renderer.ts';
import { type DownloadLimits, redactedUrl } from './download.ts';
import { downloadInAnySpec } from './spec-fallback.ts';

const REVISION = '1';

/** Fetches a pool's payload from a running machine-config-server, or any server like it. */
export function urlRenderer(limits: Partial<DownloadLimits> = {}): Renderer<UrlSource> {
  return {
    plan({ url: address, ca, refreshMs }) {
      const url = parseUrl(address);
      return {
        key: renderKey('url', REVISION, url.href, ca ?? ''),
        cost: 'remote',
        refreshMs,
        async *render(signal) {
          yield { name: 'fetch', detail: `waiting for ${redactedUrl(url)}` };
          return await downloadInAnySpec(url, { ca, limits, signal });
        },
      };
    },
  };
}

function parseUrl(address: string): URL {
  const url = URL.parse(address);
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  // The address is not quoted: there is no telling which part of it is secret.
  throw new RenderError('InvalidConfig', 'url is not an http or https URL', { permanent: true });
}
