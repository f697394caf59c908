import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import type { ApiServer } from './api-server.ts';
import { createDefinition } from './custom-kind.ts';

/** The type of IgnitionPools, for `admin.resource`. */
export const IGNITION_POOLS = 'pilotlight.dev/v1/ignitionpools';

/** The CustomResourceDefinition that the chart ships. */
export const IGNITION_POOL_CRD = parse(
  readFileSync(new URL('../../charts/pilotlight/crds/ignitionpools.yaml', import.meta.url), 'utf8'),
);

/** Installs the chart's CRD, and resolves once the API server serves IgnitionPools. */
export async function installIgnitionPoolCrd(api: Pick<ApiServer, 'admin'>): Promise<void> {
  await createDefinition(api, IGNITION_POOLS, IGNITION_POOL_CRD);
}

/** An IgnitionPool, for `admin.resource(IGNITION_POOLS, namespace).create`. */
export function ignitionPool(name: string, spec?: object) {
  return { apiVersion: 'pilotlight.dev/v1', kind: 'IgnitionPool', metadata: { name }, spec };
}
