// Chooses the proxy that a node would use, by the rules of Go's HTTP client.
import type { ProxySettings } from '../ignition/user-data.ts';
import { basicCredentials } from '../net/basic-auth.ts';
import { bypassesProxy } from '../net/no-proxy.ts';
import { StepFailure } from './steps.ts';

export function proxyFor(url: URL, settings: ProxySettings): URL | undefined {
  const proxy = url.protocol === 'https:' ? settings.httpsProxy : settings.httpProxy;
  if (!proxy || bypassesProxy(url, settings.noProxy ?? [])) return undefined;
  if (URL.canParse(proxy)) return new URL(proxy);
  const cause = "the proxy's URL has no usable host and port";
  throw new StepFailure('parse', cause, 'Correct ignition.proxy.');
}

export function proxyAuthorization({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  return { 'proxy-authorization': `Basic ${basicCredentials(username, password)}` };
}
