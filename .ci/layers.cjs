// Dependencies point inward: the edges call the core, and the core knows none of them.
const CORE = '^src/(ignition|pools|payloads)/';

module.exports = {
  forbidden: [
    { name: 'no-cycles', severity: 'error', from: {}, to: { circular: true } },
    {
      name: 'core-knows-no-edge',
      severity: 'error',
      from: { path: CORE },
      to: { path: '^src/', pathNot: CORE },
    },
    {
      name: 'core-does-no-io',
      severity: 'error',
      from: { path: CORE },
      to: {
        path: [
          'node_modules/(fastify|@fastify|@kubernetes|undici|prom-client)/',
          '^(node:)?(fs|net|tls|https?|child_process|worker_threads)(/|$)',
        ],
      },
    },
    {
      name: 'ignition-stands-alone',
      severity: 'error',
      from: { path: '^src/ignition/' },
      to: { path: '^src/', pathNot: '^src/ignition/' },
    },
    {
      name: 'only-the-cli-wires',
      severity: 'error',
      from: { pathNot: '^src/cli/' },
      to: { path: '^src/cli/' },
    },
    {
      name: 'routes-know-no-store',
      severity: 'error',
      from: { path: '^src/http/' },
      to: { path: '^src/(stores|renderers|kube)/' },
    },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node'] },
  },
};
