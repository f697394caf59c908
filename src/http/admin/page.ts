import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';

/** The build puts the page beside the server's own code. */
const FOLDER = new URL('./page/', import.meta.url);

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/page/main.js', 'main.js', 'text/javascript'],
  ['/page/style.css', 'style.css', 'text/css'],
  ['/page/icon.svg', 'icon.svg', 'image/svg+xml'],
] as const;

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // With these two, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-cache',
};

/** Needs no login: the files are static, and the page gets its data from the admin API. */
export function pageRoutes(app: FastifyInstance): void {
  for (const [path, file, type] of FILES) {
    app.get(path, async (_request, reply) => {
      const content = await readFile(new URL(file, FOLDER)).catch(() => undefined);
      if (!content) return reply.code(500).send('The status page is missing from this build.\n');
      return reply.headers(HEADERS).type(`${type}; charset=utf-8`).send(content);
    });
  }
}
