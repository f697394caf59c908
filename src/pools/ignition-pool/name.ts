/** Where an IgnitionPool is in the cluster. */
export interface PoolAddress {
  namespace: string;
  name: string;
}

/** A pool in the server's own namespace goes by its name, and any other by `NAMESPACE:NAME`. */
export function poolNameOf({ namespace, name }: PoolAddress, ownNamespace: string): string {
  return namespace === ownNamespace ? name : `${namespace}:${name}`;
}

/** No Kubernetes name holds a colon, so a pool's name says which namespace it belongs to. */
export function addressOfPool(poolName: string, ownNamespace: string): PoolAddress {
  const colon = poolName.indexOf(':');
  return colon < 0
    ? { namespace: ownNamespace, name: poolName }
    : { namespace: poolName.slice(0, colon), name: poolName.slice(colon + 1) };
}
