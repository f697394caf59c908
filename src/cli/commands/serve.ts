import { checkSettings, SERVE_FLAGS } from '../../settings/serve.ts';
import { type CommandSpec, defineCommand } from '../command.ts';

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
    return serve(settings, process.env);
  },
});
