import { symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { WhenDone } from '../support/lifetime.ts';
import type { KubeNode } from '../support/node/kube-node.ts';
import { PRODUCT_IMAGE } from '../support/product-image.ts';
import { programPaths } from '../support/programs.ts';
import { scratchDir } from '../support/scratch.ts';
import { dataOf } from '../support/token-secret.ts';
import { CHART, valuesFlag, withOutput } from './helm.ts';

export const OPERATOR_PROGRAMS = ['helm', 'kubectl', 'curl'] as const;

interface Pod {
  metadata: { name: string; deletionTimestamp?: string };
}

export type Release = Awaited<ReturnType<typeof newRelease>>;

/** A namespace under Pod Security `restricted`, and an operator's tools for release `pilotlight`. */
export async function newRelease(node: KubeNode, whenDone: WhenDone) {
  const namespace = await node.createNamespace();
  const cwd = scratchDir(whenDone);
  for (const [name, path] of Object.entries(await programPaths(...OPERATOR_PROGRAMS))) {
    symlinkSync(path, join(cwd, name));
  }
  const env = {
    PATH: [cwd, process.env.PATH].join(delimiter),
    // Over WebSockets, `kubectl exec` can drop the first output of a quick command.
    KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'false',
  };
  const options = { cwd, env };
  const inNamespace =
    (program: string) =>
    (...args: string[]) =>
      node.run([program, `--namespace=${namespace}`, ...args], options).catch(withOutput);
  const helm = inNamespace('helm');
  const kubectl = inNamespace('kubectl');
  const secrets = node.admin.resource('secrets', namespace);

  return {
    namespace,
    cwd,
    secrets,
    helm,
    kubectl,
    /** The data of a Secret, as text. */
    data: async (name: string) => dataOf(await secrets.get(name)),
    shell: (script: string) => node.run(['bash', '-ec', script], options).catch(withOutput),
    pilotlight: (...args: string[]) =>
      kubectl('exec', 'deploy/pilotlight', '--', 'pilotlight', ...args),

    /** Installs or upgrades, and gives the notes once the replicas are ready. */
    async deploy(values: object, ...flags: string[]) {
      const all = valuesFlag({ image: PRODUCT_IMAGE, ...values }, whenDone);
      const args = ['--install', 'pilotlight', CHART, '--wait', '--timeout=3m', ...flags, all];
      const output = await helm('upgrade', ...args);
      return output.slice(output.indexOf('NOTES:'));
    },

    /** The names of the server's pods, those that are stopping included. */
    async replicas() {
      const labelSelector = 'app.kubernetes.io/component=server';
      const pods = await node.admin.resource<Pod>('pods', namespace).list({ labelSelector });
      return pods.map(({ metadata }) => metadata.name);
    },
  };
}
