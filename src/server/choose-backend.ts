import { PilotlightError } from '../base/errors.ts';
import { addressOfPool } from '../pools/ignition-pool/name.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import { secretFiles, type Settings } from '../settings/serve.ts';
import type { Backend } from './backend.ts';
import type { Shared } from './shared.ts';

/** Builds the backend that the settings ask for, unopened. The other one's code is never loaded. */
export async function chooseBackend(settings: Settings, shared: Shared): Promise<Backend> {
  const { pools: poolsDir, stateDir, namespace = shared.env.MY_NAMESPACE } = settings;
  if (poolsDir) {
    const { DirectoryStore } = await import('../stores/directory/store.ts');
    const store = new DirectoryStore({
      poolsDir,
      stateDir,
      includeRoots: settings.includeRoot,
      secretFiles: secretFiles(settings),
      inspect: shared.tasks.inspectFile,
      log: shared.log,
    });
    return {
      store,
      remote: false,
      open: (signal) => store.open(signal),
      close: () => store.close(),
    };
  }
  if (namespace) {
    const { kubernetesBackend } = await import('./kubernetes-backend.ts');
    return kubernetesBackend(namespace, settings, shared);
  }
  throw new PilotlightError(
    'BadSetting',
    '--pools: give the folder that holds the pools, or --namespace for Kubernetes',
  );
}

/** Returns undefined unless the settings add the pools of other namespaces. */
export function namespacesOfPools(
  settings: Settings,
  env: NodeJS.ProcessEnv,
): NamespaceOf | undefined {
  const { namespace = env.MY_NAMESPACE, namespaceSelector } = settings;
  if (!namespace || namespaceSelector === undefined) return undefined;
  return (poolName = '') => addressOfPool(poolName, namespace).namespace;
}
