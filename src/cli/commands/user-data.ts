import { asKernelArgument, sizeWarnings } from '../../ignition/user-data.ts';
import { grouped, type Values } from '../../settings/flags.ts';
import { oneOf, text, toggle } from '../../settings/values.ts';
import { type ApiCall, ApiError, callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { JSON_FLAG, print, printJson, warn } from '../output.ts';

const NO_POOL_HINT =
  '"pilotlight status" lists the pools, and "pilotlight machine user-data NAME" is for a machine';

const CONTENT_FLAGS = grouped('User data', {
  format: {
    value: 'json|karg',
    help: 'An Ignition config, or a kernel argument for PXE',
    default: 'json',
    parse: oneOf(['json', 'karg']),
  },
  compress: toggle('Have the node fetch the payload as gzip'),
  httpProxy: { value: 'URL', help: "The node's proxy for HTTP", parse: text },
  httpsProxy: { value: 'URL', help: "The node's proxy for HTTPS", parse: text },
  noProxy: { value: 'HOST,…', help: 'Hosts that the node reaches without its proxy', parse: text },
});

/** The flags of every command that prints user data. */
export const USER_DATA_FLAGS = { ...CONTENT_FLAGS, ...JSON_FLAG, ...CLIENT_FLAGS };
export type UserDataSettings = Values<typeof USER_DATA_FLAGS>;

export const command: CommandSpec = defineCommand({
  usage: 'user-data <pool>',
  summary: 'Print the user data that a node boots with: URL, token and CA',
  examples: ['worker > worker.ign', 'worker --format karg'],
  flags: USER_DATA_FLAGS,
  async run(settings, pool) {
    const call = userDataCall(settings, { path: ['pools', pool, 'user-data'] });
    const pointer = await callApi<object>(settings, call).catch((error: unknown) => {
      if (error instanceof ApiError && error.status === 404) error.message += `; ${NO_POOL_HINT}`;
      throw error;
    });
    const output = userDataText(pointer, settings);
    if (settings.json && settings.format === 'karg') printJson({ kernelArgument: output });
    else print(output);
  },
});

/** Adds the settings that shape user data to a call that returns user data. */
export function userDataCall(settings: UserDataSettings, call: ApiCall): ApiCall {
  const { compress, httpProxy, httpsProxy, noProxy } = settings;
  return {
    ...call,
    query: { compress, httpProxy, httpsProxy, noProxy },
    names: { ...call.names, httpProxy: '--http-proxy', httpsProxy: '--https-proxy' },
  };
}

export interface Advice {
  /** Whether the warning about a kernel argument suggests a short-lived node token instead. */
  suggestNodeToken: boolean;
}

/** Formats user data as --format asks, and prints its warnings. */
export function userDataText(
  pointer: object,
  { format }: UserDataSettings,
  { suggestNodeToken }: Advice = { suggestNodeToken: true },
): string {
  const output = format === 'karg' ? asKernelArgument(pointer) : JSON.stringify(pointer);
  if (format === 'karg') {
    const advice =
      '; prefer a short-lived node token: pilotlight token create POOL --ttl 1h --format karg';
    warn(
      `anyone on the node can read this token in /proc/cmdline${suggestNodeToken ? advice : ''}`,
    );
  }
  sizeWarnings(output, format).forEach(warn);
  return output;
}
