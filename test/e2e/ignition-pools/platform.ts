import { cpSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { CHART, valuesFlag, withOutput } from '../../chart/helm.ts';
import { API_SERVER_PROGRAMS, startApiServer } from '../../support/api-server.ts';
import { Child, type Command, run } from '../../support/child.ts';
import { pilotlight } from '../../support/cli.ts';
import type { WhenDone } from '../../support/lifetime.ts';
import { freePort } from '../../support/ports.ts';
import { programPaths } from '../../support/programs.ts';
import { scratchDir } from '../../support/scratch.ts';
import { ServerProcess } from '../../support/server-process.ts';
import { dataOf } from '../../support/token-secret.ts';
import { waitUntil } from '../../support/wait-until.ts';

const EXAMPLE = fileURLToPath(new URL('../../../examples/gitops', import.meta.url));
const OWN_NAMESPACE = 'pilotlight';
const TOOLS = ['helm', 'kubectl', 'kube-controller-manager'] as const;

export const PLATFORM_PROGRAMS = [...API_SERVER_PROGRAMS, ...TOOLS] as const;
export const LABEL = 'pilotlight.dev/pools';

export type Platform = Awaited<ReturnType<typeof startPlatform>>;
export type Team = Awaited<ReturnType<Platform['addTeam']>>;

/**
 * A cluster in which Helm has installed the chart, with the rights bound in the namespaces `bound`.
 * There is no node, so the server runs on this machine, with the Deployment's flags and account.
 */
export async function startPlatform(bound: string[], whenDone: WhenDone) {
  const programs = await programPaths(...TOOLS);
  const api = await startApiServer();
  whenDone(() => api.stop());
  const env = {
    PATH: process.env.PATH,
    HOME: scratchDir(whenDone),
    KUBECONFIG: api.adminKubeconfig,
  };
  const output = (command: Command) => run(command, { env }).catch(withOutput);
  const kubectl = (...args: string[]) => output([programs.kubectl, ...args]);
  function background(command: Command) {
    const child = new Child(command, { env });
    whenDone(() => child.kill());
    return child;
  }

  for (const name of bound) await kubectl('create', 'namespace', name);
  const address = `127.0.0.1:${await freePort()}`;
  const values = {
    publicUrl: `https://${address}`,
    ignitionPools: { namespaceSelector: `${LABEL}=true`, namespaces: bound },
  };
  const inOwn = `--namespace=${OWN_NAMESPACE}`;
  const install = ['install', 'pilotlight', CHART, inOwn, '--create-namespace'];
  const notes = await output([programs.helm, ...install, valuesFlag(values, whenDone)]);
  const [, applyCrd] = /^\$ kubectl (apply .*)$/m.exec(notes);
  await kubectl(...applyCrd.replace('charts/pilotlight', CHART).split(' '));
  await kubectl('wait', '--for=condition=Established', 'crd/ignitionpools.pilotlight.dev');

  // These fill the role `edit`, delete what a deleted pool owned, and empty deleted namespaces.
  const controllers = background([
    programs['kube-controller-manager'],
    `--kubeconfig=${api.adminKubeconfig}`,
    '--controllers=clusterrole-aggregation,garbagecollector,namespace',
    '--leader-elect=false',
    '--secure-port=0',
  ]);

  const deployment = JSON.parse(await kubectl(inOwn, 'get', 'deploy/pilotlight', '--output=json'));
  const { serviceAccountName: name, containers } = deployment.spec.template.spec;
  const token = (await kubectl(inOwn, 'create', 'token', name)).trim();
  const user = `system:serviceaccount:${OWN_NAMESPACE}:${name}`;
  const flags = (containers[0].args as string[]).filter((arg) => !/^serve$|addr=/.test(arg));
  const podEnv = {
    MY_NAMESPACE: OWN_NAMESPACE,
    KUBECONFIG: await api.kubeconfig({ name, namespace: OWN_NAMESPACE, user, token }),
  };
  const server = new ServerProcess([...flags, `--addr=${address}`], { env: podEnv });
  whenDone(() => server.child.kill());
  await server.listening();
  server.ca = dataOf(await api.admin.resource('secrets', OWN_NAMESPACE).get('pilotlight-ca'))[
    'ca.crt'
  ];
  const editsPools = async () =>
    (await kubectl('get', 'clusterrole/edit', '--output=json')).includes('ignitionpools');
  await waitUntil('the role edit to cover IgnitionPools', editsPools, { controllers });

  return {
    api,
    server,
    kubectl,

    /** Runs a command of the CLI with the pod's environment, as `kubectl exec` would. */
    exec: (...args: string[]) =>
      run(pilotlight(...args, `--server=${server.urls.admin}`), { env: podEnv }).catch(withOutput),

    /** Gives the server its rights in a namespace, with the command in the chart's notes. */
    bind(namespace: string) {
      const [, command] = /^\$ kubectl (.*rolebinding.*)$/m.exec(notes);
      return kubectl(...command.replace('NAMESPACE', namespace).split(' '));
    },

    /** Labels a namespace, and gives a user who has the role `edit` there and a copy of the example. */
    async addTeam(namespace: string) {
      const inIt = `--namespace=${namespace}`;
      await kubectl('label', 'namespace', namespace, `${LABEL}=true`);
      await kubectl(
        inIt,
        'create',
        'rolebinding',
        'team',
        '--clusterrole=edit',
        `--user=${namespace}`,
      );
      const folder = scratchDir(whenDone);
      cpSync(EXAMPLE, folder, { recursive: true });
      const asTeam: Command = [programs.kubectl, inIt, `--as=${namespace}`];
      return {
        namespace,
        folder,
        kubectl: (...args: string[]) => output([...asTeam, ...args]),
        startKubectl: (...args: string[]) => background([...asTeam, ...args]),
      };
    },
  };
}
