import { asKernelArgument, sizeWarnings } from '../ignition/user-data.ts';
import type { USER_DATA_FLAGS } from './client-flags.ts';
import { type ApiCall, callApi, type ClientSettings } from './client.ts';
import type { Values } from './flags.ts';
import { print, warn } from './output.ts';

export type UserDataSettings = ClientSettings & Values<typeof USER_DATA_FLAGS>;

export async function userData(settings: UserDataSettings, pool: string): Promise<number> {
  const path = ['pools', pool, 'user-data'];
  printUserData(
    await callApi<object>(settings, { path, query: userDataQuery(settings) }),
    settings,
  );
  return 0;
}

export function userDataQuery(settings: UserDataSettings): ApiCall['query'] {
  const { compress, httpProxy, httpsProxy, noProxy } = settings;
  return { compress, httpProxy, httpsProxy, noProxy };
}

/** `limited`: the token ends by itself, so there is no need to suggest one that does. */
export function printUserData(
  pointer: object,
  { format }: UserDataSettings,
  limited = false,
): void {
  const text = format === 'karg' ? asKernelArgument(pointer) : JSON.stringify(pointer);
  if (format === 'karg') {
    const advice =
      '; prefer a short-lived node token: pilotlight token create POOL --ttl 1h --format karg';
    warn(`anyone on the node can read this token in /proc/cmdline${limited ? '' : advice}`);
  }
  sizeWarnings(text, format).forEach(warn);
  print(text);
}
