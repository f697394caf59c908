// A folder of src/ may import only the folders that are listed before it.
const CORE = [
  'base',
  'ignition',
  'pools',
  'diff',
  'tokens',
  'render',
  'machines',
  'delivery',
  'nodes',
  'revisions',
  'check-in',
];
const EDGES = ['tls', 'telemetry', 'threads', 'net', 'kube', 'renderers', 'stores', 'http'];
const PROGRAMS = ['page', 'doctor', 'settings', 'server', 'cli'];
const LAYERS = [...CORE, ...EDGES, ...PROGRAMS];

const inFolders = (folders) => `^src/(${folders.join('|')})/`;

module.exports = {
  forbidden: [
    { name: 'no-cycles', from: {}, to: { circular: true } },
    {
      name: 'every-folder-is-a-layer',
      from: { path: '^src/', pathNot: inFolders(LAYERS) },
      to: {},
    },
    ...LAYERS.map((folder, position) => ({
      name: `${folder}-imports-only-lower-layers`,
      from: { path: inFolders([folder]) },
      to: { path: '^src/', pathNot: inFolders(LAYERS.slice(0, position + 1)) },
    })),
    {
      name: 'core-does-no-io',
      from: { path: inFolders(CORE) },
      to: {
        path: [
          'node_modules/(fastify|@fastify|@kubernetes|undici|prom-client)/',
          '^(node:)?(fs|net|tls|https?|child_process|worker_threads)(/|$)',
        ],
      },
    },
    {
      name: 'routes-know-no-store',
      from: { path: inFolders(['net', 'http']) },
      to: { path: inFolders(['stores', 'renderers', 'kube']) },
    },
  ].map((rule) => ({ ...rule, severity: 'error' })),
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node'] },
  },
};
