// Builds the command and the status page into dist/, which then needs nothing but Node.js.
// Every library is bundled, so package.json lists them all as devDependencies: an install of the
// package fetches none of them.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import { env } from 'node:process';
import { build } from 'esbuild';

const outdir = env.PILOTLIGHT_BUILD_DIR || 'dist';

/** Imports of libraries, by importer, that Pilotlight never calls and that would cost idle memory. */
const LEFT_OUT = {
  // Routes are validated with zod, nothing calls `inject`, and no plugin names a version.
  '/fastify/': [
    '@fastify/ajv-compiler',
    '@fastify/fast-json-stringify-compiler',
    'light-my-request',
    'semver',
  ],
  // Only the default metrics use it, and they are not collected.
  '/prom-client/': ['@opentelemetry/api'],
  // Only `KubeConfig` is used, to load credentials. It makes no API client and no request.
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
    // Fastify calls each compiler's factory at start-up, so only the function it returns may throw.
    bundler.onLoad({ filter: /./, namespace: 'left-out' }, ({ path }) => ({
      contents: `module.exports = () => () => { throw new Error('${path} is left out of the build'); }`,
    }));
  },
};

/**
 * Loads built-in modules with `require`, because `import` evaluates their lazy exports too. For
 * `node:http`, that would load a WebSocket client.
 */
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

/** Lists each package that has code in the outputs of these builds, once for each version. */
function bundledPackages(builds) {
  const folders = builds
    .flatMap(({ metafile }) => Object.values(metafile.outputs))
    .flatMap(({ inputs }) => Object.entries(inputs))
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .flatMap(([path]) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
  const packages = [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json')));
    return [`${name}@${version}`, { name, version, license, folder }];
  });
  return [...new Map(packages).values()];
}

function licenceText({ name, version, license, folder }) {
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice)/i.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8'));
  return [`==== ${name}@${version} (${license})\n`, ...texts].join('\n');
}

/**
 * Makes a CycloneDX bill of materials. `npm sbom` cannot: it lists what is installed, which
 * includes the build tools and the packages that the bundle leaves out.
 */
function billOfMaterials(packages) {
  const component = (type, { name, version, license }) => ({
    type,
    name,
    version,
    purl: `pkg:npm/${name.replace('@', '%40')}@${version}`,
    licenses: license && [{ expression: license }],
  });
  return {
    bomFormat: 'CycloneDX',
    specVersion: '1.5',
    version: 1,
    metadata: { component: component('application', JSON.parse(readFileSync('package.json'))) },
    components: packages.map((library) => component('library', library)),
  };
}

/** A value from `z.core`, or `z` itself as a value, pulls in all of zod, which triples its size. */
function checkZodIsTrimmed({ metafile }) {
  const hasLocale = ({ inputs }) =>
    Object.entries(inputs).some(
      ([path, { bytesInOutput }]) => path.endsWith('zod/v4/locales/de.js') && bytesInOutput > 0,
    );
  if (Object.values(metafile.outputs).some(hasLocale)) {
    throw new Error("All of zod is bundled. Import from 'zod/v4/core' instead of using `z.core`.");
  }
}

rmSync(outdir, { recursive: true, force: true });
const common = { bundle: true, format: 'esm', logLevel: 'warning', metafile: true };

const command = await build({
  ...common,
  entryPoints: { main: 'src/cli/main.ts', thread: 'src/threads/thread.ts' },
  outdir,
  platform: 'node',
  target: 'node20',
  // Code that is imported on demand stays on disk until then. A CommonJS package that is imported
  // on demand has only its `default` export.
  splitting: true,
  // Minifying saves memory, since Node.js keeps the source text. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  banner: {
    js: `import{createRequire as requireFrom}from'node:module';const require=requireFrom(import.meta.url);`,
  },
  plugins: [leaveOut, requireBuiltins],
});

checkZodIsTrimmed(command);

const page = await build({
  ...common,
  entryPoints: ['main.ts', 'style.css', 'index.html', 'icon.svg'].map((file) => `src/page/${file}`),
  outdir: join(outdir, 'page'),
  target: 'es2023',
  loader: { '.html': 'copy', '.svg': 'copy' },
});

const packages = bundledPackages([command, page]);
writeFileSync(join(outdir, 'LICENCES.txt'), packages.map(licenceText).join('\n'));
writeFileSync(join(outdir, 'sbom.cdx.json'), JSON.stringify(billOfMaterials(packages), null, 2));
