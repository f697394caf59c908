import { PilotlightError } from '../base/errors.ts';
import { bareHost } from '../base/host.ts';
import { bypassesProxy } from '../net/no-proxy.ts';

/** The names by which a pod reaches a Service. */
const SERVICE_NAME = /^kubernetes(\.default)?$|\.svc(\.cluster\.local)?\.?$/;

/**
 * The proxy that the environment names for an API server. A pod always reaches its own cluster
 * directly, because its proxy variables are there for registries, and `NO_PROXY` may not cover it.
 */
export function proxyFromEnvironment(
  server: URL,
  env: Record<string, string | undefined>,
): string | undefined {
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = read(variable);
  if (!proxy || bypassesProxy(server, [read('NO_PROXY')])) return undefined;

  const host = bareHost(server.hostname);
  const ownHost = env.KUBERNETES_SERVICE_HOST;
  if (ownHost && (host === ownHost || SERVICE_NAME.test(host))) return undefined;
  return checkedProxy(proxy.includes('://') ? proxy : `http://${proxy}`, variable);
}

/** The error does not quote the URL, which may hold a password. */
export function checkedProxy(url: string, setting: string): string {
  if (/^(https?|socks\w*):\/\//.test(url) && URL.canParse(url)) return url;
  throw new PilotlightError('BadSetting', `${setting} is not an http, https or socks5 URL`);
}
