import { PilotlightError } from '../base/errors.ts';
import type { Settings } from '../settings/serve.ts';
import type { Backend, BackendParts } from './backend.ts';

/** Loads the code of the chosen store alone. */
export async function chooseBackend(settings: Settings, parts: BackendParts): Promise<Backend> {
  const { pools: poolsDir, stateDir, namespace = parts.env.MY_NAMESPACE } = settings;
  if (poolsDir) {
    const { DirectoryStore } = await import('../stores/directory/store.ts');
    const store = new DirectoryStore({ poolsDir, stateDir, log: parts.log });
    return {
      store,
      remote: false,
      open: (signal) => store.open(signal),
      close: () => store.close(),
    };
  }
  if (namespace) {
    const { kubernetesBackend } = await import('./kubernetes-backend.ts');
    return kubernetesBackend(namespace, settings, parts);
  }
  throw new PilotlightError(
    'BadSetting',
    '--pools: give the folder that holds the pools, or --namespace for Kubernetes',
  );
}
