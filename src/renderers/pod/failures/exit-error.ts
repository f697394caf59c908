import { RenderError, withoutNumbers } from '../../../render/renderer.ts';
import { CONTROLLER } from '../spec/steps.ts';

/** The exit status after SIGKILL. */
const KILLED = 137;
/** Marks a fatal line of the controller that is about its surroundings, and not the config. */
const NOT_THE_CONFIG =
  /OSImageStream|inspect\w* (OS )?image|pinging|image source|x509|proxyconnect|(dial|read|write) (tcp|udp)|https?:\/\/\S*\/v2\/|connection (refused|reset)|i\/o timeout|deadline exceeded|no such (file|host)|no space|permission denied|read-only|no (controllerconfig|featuregate) found/i;
/** Marks a fatal line that the same config is sure to cause again. Any other is retried soon. */
const SURELY_THE_CONFIG =
  /custom\.yaml|parsing Ignition config|invalid ignition|config is not valid|path not absolute|kernelType|invalid (mode|extensions|format for (source|mirror))|KubeletConfig|ContainerConfig|invalid (PidsLimit|LogSizeMax|overlaySize|LogLevel|DefaultRuntime)|runc is not available/i;

/** The failure of a step that exited, given the line of its log that says why. */
export function exitError(step: string, exitCode: number, cause: string): RenderError {
  // A container runtime can miss an OOM kill and report only SIGKILL. The log does not show it.
  if (exitCode === KILLED) {
    return new RenderError('StepFailed', `step ${step} was killed, probably for lack of memory`);
  }
  const message = `step ${step} exited with status ${exitCode}${cause && `: ${cause}`}`;
  const rejected = step === CONTROLLER && exitCode === 255 && cause && !NOT_THE_CONFIG.test(cause);
  return rejected
    ? new RenderError('InvalidConfig', message, { permanent: SURELY_THE_CONFIG.test(cause) })
    : new RenderError('StepFailed', message, { fingerprint: withoutNumbers(message) });
}
