// Builds the command and the status page into dist/, which then needs nothing but Node.js.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { env } from 'node:process';
import { build } from 'esbuild';

const outdir = env.PILOTLIGHT_BUILD_DIR || 'dist';

/** What libraries import for features that Pilotlight does not use. Each costs idle memory. */
const LEFT_OUT = {
  // Routes are checked with zod, and only tests inject requests.
  '/fastify/': [
    '@fastify/ajv-compiler',
    '@fastify/fast-json-stringify-compiler',
    'light-my-request',
  ],
  // Only `KubeConfig` is used, and not to make the generated clients or to call `fetch`.
  '/@kubernetes/client-node/dist/config.js': ['./gen/index.js', 'node-fetch'],
};

const leaveOut = {
  name: 'leave-out',
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, ({ path, importer }) => {
      const unused = Object.entries(LEFT_OUT).some(
        ([user, paths]) => paths.includes(path) && importer.includes(`node_modules${user}`),
      );
      return unused ? { path, namespace: 'left-out' } : undefined;
    });
    // Fastify calls each compiler's export at once, and what that gives only for a route's schema.
    bundler.onLoad({ filter: /./, namespace: 'left-out' }, ({ path }) => ({
      contents: `module.exports = () => () => { throw new Error('${path} is left out of the build'); }`,
    }));
  },
};

/** `import` of a built-in module loads all that it could give: for `node:http`, a WebSocket client. */
const requireBuiltins = {
  name: 'require-builtins',
  setup(bundler) {
    bundler.onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
      kind === 'import-statement' && isBuiltin(path) ? { path, namespace: 'builtin' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = require('${path}')`,
    }));
  },
};

/** The licence of each package that has code in the build. */
function licences({ outputs }) {
  const folders = Object.values(outputs)
    .flatMap(({ inputs }) => Object.keys(inputs))
    .flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  return [...new Set(folders)].sort().map((folder) => {
    const read = (file) => readFileSync(join(folder, file), 'utf8');
    const { name, version, license } = JSON.parse(read('package.json'));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`==== ${name}@${version} (${license})\n`, ...files.map(read)].join('\n');
  });
}

rmSync(outdir, { recursive: true, force: true });
const common = { bundle: true, format: 'esm', logLevel: 'warning' };

const { metafile } = await build({
  ...common,
  entryPoints: { main: 'src/cli/main.ts', thread: 'src/threads/thread.ts' },
  outdir,
  platform: 'node',
  target: 'node20',
  // Code that is imported on demand stays on disk until then. A CommonJS package that is imported
  // so has only its `default` export.
  splitting: true,
  // Node.js keeps the source text in memory. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  banner: {
    js: `import{createRequire as requireFrom}from'node:module';const require=requireFrom(import.meta.url);`,
  },
  plugins: [leaveOut, requireBuiltins],
  metafile: true,
});
writeFileSync(join(outdir, 'LICENCES.txt'), licences(metafile).join('\n'));

await build({
  ...common,
  entryPoints: ['main.ts', 'style.css', 'index.html', 'icon.svg'].map((file) => `src/page/${file}`),
  outdir: join(outdir, 'page'),
  target: 'es2023',
  loader: { '.html': 'copy', '.svg': 'copy' },
});
