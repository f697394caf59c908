import { execFile } from 'node:child_process';
import * as z from 'zod';
import { tryParseJson } from '../base/json.ts';

/** Calls give up sooner, and a later call takes the result of a plugin that is merely slow. */
const TIMEOUT_MS = 60_000;

/** The `exec` entry of a kubeconfig's user. */
export const execSchema = z.object({
  apiVersion: z.string().default('client.authentication.k8s.io/v1beta1'),
  command: z.string().min(1),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string() })).nullish(),
  provideClusterInfo: z.boolean().nullish(),
});
export type ExecConfig = z.infer<typeof execSchema>;

const outputSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});
type PluginCredential = z.infer<typeof outputSchema>['status'];

/** Runs a kubeconfig's `exec` plugin, and keeps its credential until that expires or is refused. */
export class CredentialPlugin {
  readonly #exec: ExecConfig;
  readonly #cluster: object | undefined;
  #credential: PluginCredential | undefined;
  #running: Promise<PluginCredential> | undefined;

  /** `cluster` becomes `spec.cluster` in `KUBERNETES_EXEC_INFO`. */
  constructor(exec: ExecConfig, cluster: object | undefined) {
    this.#exec = exec;
    this.#cluster = cluster;
  }

  async credential(): Promise<PluginCredential> {
    const expired = Date.parse(this.#credential?.expirationTimestamp ?? '') <= Date.now();
    if (this.#credential && !expired) return this.#credential;
    this.#running ??= this.#run().finally(() => (this.#running = undefined));
    this.#credential = await this.#running;
    return this.#credential;
  }

  forget(): void {
    this.#credential = undefined;
  }

  async #run(): Promise<PluginCredential> {
    // No error quotes the output, which may hold a credential.
    const output = tryParseJson(await this.#output());
    if (output === undefined) throw new Error('the credential plugin gave no JSON');
    const status = outputSchema.safeParse(output).data?.status;
    if (status?.token || (status?.clientCertificateData && status.clientKeyData)) return status;
    throw new Error('the credential plugin gave neither a token nor a certificate with its key');
  }

  #output(): Promise<string> {
    const { apiVersion, command, args, env: variables } = this.#exec;
    const spec = { interactive: false, cluster: this.#cluster };
    const env = {
      ...process.env,
      ...Object.fromEntries((variables ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
    };
    const options = { env, timeout: TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
    return new Promise((resolve, reject) => {
      execFile(command, args ?? [], options, (error, stdout, stderr) => {
        // The error's own message has the arguments, which may hold a secret.
        const cause = error?.killed ? 'it did not end in time' : stderr.trim() || error?.code;
        if (!error) resolve(stdout);
        else reject(new Error(`the credential plugin ${command} failed: ${cause ?? error.signal}`));
      }).stdin?.end();
    });
  }
}
