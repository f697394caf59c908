import { asKernelArgument, sizeWarnings } from '../../ignition/user-data.ts';
import type { Values } from '../../settings/flags.ts';
import type { USER_DATA_FLAGS } from '../flags.ts';
import { type ApiCall, callApi, type ClientSettings } from '../api/client.ts';
import { print, printJson, warn } from '../output.ts';

export type UserDataSettings = ClientSettings & Values<typeof USER_DATA_FLAGS> & { json: boolean };

export async function userData(settings: UserDataSettings, pool: string): Promise<number> {
  const call = userDataCall(settings, { path: ['pools', pool, 'user-data'] });
  const text = userDataText(await callApi<object>(settings, call), settings);
  if (settings.json && settings.format === 'karg') printJson({ kernelArgument: text });
  else print(text);
  return 0;
}

/** Adds the settings that shape user data to a call that answers with some. */
export function userDataCall(settings: UserDataSettings, call: ApiCall): ApiCall {
  const { compress, httpProxy, httpsProxy, noProxy } = settings;
  return {
    ...call,
    query: { compress, httpProxy, httpsProxy, noProxy },
    names: { ...call.names, httpProxy: '--http-proxy', httpsProxy: '--https-proxy' },
  };
}

/**
 * The user data in the chosen format, whose warnings it prints.
 * `limited`: the token ends by itself, so there is no need to suggest one that does.
 */
export function userDataText(
  pointer: object,
  { format }: UserDataSettings,
  limited = false,
): string {
  const text = format === 'karg' ? asKernelArgument(pointer) : JSON.stringify(pointer);
  if (format === 'karg') {
    const advice =
      '; prefer a short-lived node token: pilotlight token create POOL --ttl 1h --format karg';
    warn(`anyone on the node can read this token in /proc/cmdline${limited ? '' : advice}`);
  }
  sizeWarnings(text, format).forEach(warn);
  return text;
}
