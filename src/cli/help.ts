import type { Command } from 'commander';

export const EPILOGUE = `
A pool is a group of nodes with one config. To begin, put Ignition files in
pools/worker, and run these in two terminals:
  pilotlight serve --pools pools --welcome
  pilotlight user-data worker > worker.ign

Add --help to any command for its flags and examples. Every flag is also an
environment variable: --render-timeout is PILOTLIGHT_RENDER_TIMEOUT.
Exit codes: 0 for success, 1 for a failure, 2 for wrong usage.`;

/** What follows each command's name in its examples. */
const EXAMPLES: Record<string, string[]> = {
  serve: [
    '--pools pools --welcome',
    '--pools pools --public-url https://boot.example.test:9090',
    '--namespace boot --public-url https://boot.example.test',
  ],
  render: ['pools/worker > payload.ign', 'base.ign extra.yaml --spec 3.2'],
  validate: ['pools/*', '- < config.ign'],
  status: ['worker --wait', '--state-dir /var/lib/pilotlight'],
  nodes: ['--pool worker --outcome waiting'],
  doctor: ['worker.ign'],
  'user-data': ['worker > worker.ign', 'worker --format karg'],
  'pool render': ['worker'],
  'pool delete': ['worker'],
  'token list': ['worker --all'],
  'token create': ['worker --ttl 1h --max-uses 2 --hostname web-1 > web-1.ign'],
  'token rotate': ['worker --grace 10m > worker.ign'],
  'token revoke': ['worker 1802740f0c64'],
};

/** Such as `token create`. */
export function fullName(command: Command): string {
  const { parent } = command;
  return parent?.parent ? `${fullName(parent)} ${command.name()}` : command.name();
}

/** Such as `revoke <pool> <id>`. */
export function usageOf(command: Command): string {
  return `${command.name()} ${command.usage().replace('[options]', '').trim()}`.trim();
}

/** The end of a command's help. */
export function notesOn(command: Command): string {
  const name = fullName(command);
  const lines = (EXAMPLES[name] ?? []).map((rest) => `  pilotlight ${name} ${rest}`);
  return ['', 'Examples:', ...lines].join('\n');
}
