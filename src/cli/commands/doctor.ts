import { PilotlightError } from '../../base/errors.ts';
import { causeOf } from '../../base/system-errors.ts';
import { diagnose } from '../../doctor/diagnose.ts';
import { codeOf, StepFailure } from '../../doctor/steps.ts';
import { NEWEST_SPEC, SPECS } from '../../ignition/spec.ts';
import { duration, oneOf } from '../../settings/values.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { print } from '../output.ts';
import { readInput } from '../read-input.ts';

/** Leaves time to paste the user data into a terminal. */
const READ_TIMEOUT_MS = 60_000;

const flags = {
  spec: {
    value: 'VERSION',
    help: 'The newest spec that the node reads',
    default: NEWEST_SPEC,
    parse: oneOf(SPECS),
  },
  timeout: {
    value: 'DURATION',
    help: 'How long each step may take',
    default: '10s',
    parse: duration({ minMs: 1, maxMs: 3_600_000 }),
  },
};

export const command: CommandSpec = defineCommand({
  usage: 'doctor <user-data-file>',
  summary: 'Fetch as a node would, and say which step fails; - reads stdin',
  examples: ['worker.ign'],
  flags,
  async run(settings, file) {
    const steps = diagnose(await read(file), { spec: settings.spec, timeoutMs: settings.timeout });
    let complete = true;
    try {
      for await (const { step, result, text } of steps) {
        printStep(result, step, text);
        if (result === 'skip') complete = false;
      }
    } catch (error) {
      if (!(error instanceof StepFailure)) throw error;
      printStep('FAIL', error.step, error.message);
      print('', `Fix: ${error.fix}`);
      return 1;
    }
    print('', `No break found from here${complete ? '' : ', but not every step was checked'}.`);
    return 0;
  },
});

function printStep(result: string, step: string, text: string): void {
  print(`${result.padEnd(6)}${step.padEnd(9)}${text}`);
}

async function read(file: string): Promise<Buffer> {
  if (/^(ignition\.config\.url=|data:)/.test(file)) return Buffer.from(file);
  try {
    return await readInput(file, AbortSignal.timeout(READ_TIMEOUT_MS));
  } catch (error) {
    // The error omits the file name, which may be the user data itself, token included.
    const cause =
      codeOf(error) === 'ETIMEDOUT'
        ? `it did not end within ${READ_TIMEOUT_MS / 1000} s`
        : causeOf(error);
    throw new PilotlightError('BadRequest', `cannot read the user data file: ${cause}`);
  }
}
