import { checkSettings, SERVE_FLAGS } from '../../settings/serve.ts';
import { type CommandSpec, defineCommand } from '../command.ts';

/** How long the exit waits for standard error to take the last message. */
const EXIT_TIMEOUT_MS = 1000;

export const command: CommandSpec = defineCommand({
  usage: 'serve',
  summary: 'Run the server',
  examples: [
    '--pools pools --welcome',
    '--pools pools --public-url https://boot.example.test:9090',
    '--namespace boot --public-url https://boot.example.test',
  ],
  flags: SERVE_FLAGS,
  async run(settings) {
    checkSettings(settings);
    // Help and a usage error do not need the server's code.
    const { serve } = await import('../../server/serve.ts');
    // Standard error may share a full disk, or a pipe that nobody reads, with the log.
    process.stderr.on('error', () => undefined);
    process.stdout.removeAllListeners('error').on('error', () => undefined);
    return serve(settings, process.env).finally(() => {
      setTimeout(() => process.exit(), EXIT_TIMEOUT_MS);
    });
  },
});
