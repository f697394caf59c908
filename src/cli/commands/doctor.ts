import { createReadStream } from 'node:fs';
import { addAbortSignal } from 'node:stream';
import { PilotlightError } from '../../base/errors.ts';
import { causeOf } from '../../base/system-errors.ts';
import { diagnose } from '../../doctor/diagnose.ts';
import { codeOf, StepFailure } from '../../doctor/steps.ts';
import { MAX_CONFIG_BYTES } from '../../ignition/limits.ts';
import type { Values } from '../../settings/flags.ts';
import type { DOCTOR_FLAGS } from '../flags.ts';
import { print } from '../output.ts';

/** Long enough to paste into a terminal. */
const READ_TIMEOUT_MS = 60_000;

export async function doctor(settings: Values<typeof DOCTOR_FLAGS>, file: string): Promise<number> {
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
}

function printStep(result: string, step: string, text: string): void {
  print(`${result.padEnd(6)}${step.padEnd(9)}${text}`);
}

async function read(file: string): Promise<Buffer> {
  if (/^(ignition\.config\.url=|data:)/.test(file)) return Buffer.from(file);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    const stream = file === '-' ? process.stdin : createReadStream(file);
    addAbortSignal(AbortSignal.timeout(READ_TIMEOUT_MS), stream);
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      size += chunk.length;
      // The parse step names the limit.
      if (size > MAX_CONFIG_BYTES) break;
    }
  } catch (error) {
    // The name is not repeated, since someone may have given the user data itself.
    const cause =
      codeOf(error) === 'ETIMEDOUT'
        ? `it did not end within ${READ_TIMEOUT_MS / 1000} s`
        : causeOf(error);
    throw new PilotlightError('BadRequest', `cannot read the user data file: ${cause}`);
  }
  return Buffer.concat(chunks);
}
