import type { PodTemplate } from './template.ts';

/** The values of the proxy variables that are set, by name. */
export type ProxyVariables = Record<string, string>;

const PROXY_VARIABLE = /^((HTTPS?|NO)_PROXY|(https?|no)_proxy)$/;

/** Picks the variables that Go's HTTP client reads. */
export function proxyVariablesIn(env: NodeJS.ProcessEnv): ProxyVariables {
  const entries = Object.entries(env).map(([name, value = '']) => [name, value] as const);
  return Object.fromEntries(entries.filter(([name, value]) => PROXY_VARIABLE.test(name) && value));
}

/** Whether an `env` entry of the pod template spells out a proxy's login. */
export function hasProxyLogin({ name, value = '' }: { name: string; value?: string }): boolean {
  return PROXY_VARIABLE.test(name) && value.includes('@');
}

/**
 * The proxy variables that reach the controller through a Secret, so that no pod spec shows a
 * password: the server's own, unless the pod template sets them, and the template's with a login.
 */
export function secretProxyVariables(
  server: ProxyVariables,
  { env = [] }: PodTemplate,
): ProxyVariables {
  const isReplaced = (name: string) =>
    env.some((it) => it.name.toUpperCase() === name.toUpperCase());
  return Object.fromEntries([
    ...Object.entries(server).filter(([name]) => !isReplaced(name)),
    ...env.filter(hasProxyLogin).map(({ name, value = '' }) => [name, value] as const),
  ]);
}
