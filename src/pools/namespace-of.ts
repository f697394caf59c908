/**
 * Gives the Kubernetes namespace that a pool belongs to, and without a pool the server's own. Only
 * a server with `--namespace-selector` has this function: any other treats all its pools alike.
 */
export type NamespaceOf = (poolName?: string) => string;
