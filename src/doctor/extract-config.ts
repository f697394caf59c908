import { tryParseJson } from '../base/json.ts';
import { dataUrlProblem, decodeDataUrl, isDataUrl } from '../ignition/syntax/data-url.ts';
import { StepFailure } from './steps.ts';

/** Matches the last such argument in text that is not JSON, without a boot loader's quotes. */
const KERNEL_ARGUMENT = /^(?!\{)(?:.*\s)?['"]?ignition\.config\.url=['"]?(\S*?)['"]?(?:\s|$)/s;
const FROM_SECRET = "kubectl get secret NAME -o jsonpath='{.data.value}' | base64 -d";

/** Extracts the config from user data. Throws for what is often passed by mistake instead. */
export function extractConfig(given: Buffer): Buffer {
  const text = given.toString().trim();
  const url = KERNEL_ARGUMENT.exec(text)?.[1] ?? /^data:\S+$/.exec(text)?.[0];
  if (url !== undefined) return fromKernelArgument(url);

  const top = (tryParseJson(text) ?? {}) as Record<string, unknown>;
  if (top.kind === 'Secret' || /^kind: *["']?Secret\b/m.test(text)) {
    const cause = 'this is a whole Kubernetes Secret, and a node is given only its key "value"';
    throw new StepFailure('parse', cause, `Take that out: ${FROM_SECRET}`);
  }
  if (top.userData !== undefined) {
    const cause = 'this is an answer of the admin API, and a node is given only its "userData"';
    throw new StepFailure('parse', cause, 'Take that out: jq .userData');
  }
  if (/^[A-Za-z\d+/=\s]+$/.test(text) && /^\s*\{/.test(Buffer.from(text, 'base64').toString())) {
    const fix = 'Decode it with "base64 -d". A node must get it decoded too.';
    throw new StepFailure('parse', 'this is base64, not JSON', fix);
  }
  return given;
}

function fromKernelArgument(url: string): Buffer {
  const fix = 'Use the whole output of "pilotlight user-data POOL --format karg".';
  if (!isDataUrl(url)) {
    const cause =
      'ignition.config.url is not a data: URL, so it can carry no bearer token and no CA';
    throw new StepFailure('parse', cause, fix);
  }
  const config = decodeDataUrl(url);
  if (!config) throw new StepFailure('parse', `the data: URL ${dataUrlProblem(url) ?? ''}`, fix);
  return config;
}
