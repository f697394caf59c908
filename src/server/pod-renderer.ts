import { readFile } from 'node:fs/promises';
import { messageOf, PilotlightError } from '../base/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { parseMirrors } from '../renderers/pod/release/image-names.ts';
import { proxyVariablesIn } from '../renderers/pod/spec/proxy.ts';
import { PodRenderer } from '../renderers/pod/renderer.ts';
import { parseTemplate } from '../renderers/pod/spec/template.ts';
import { flagName } from '../settings/flags.ts';
import type { Settings } from '../settings/serve.ts';
import { LEASE } from '../stores/kubernetes/store.ts';
import type { Shared } from './shared.ts';

/** Builds the pod renderer. Its files are read here, so that a bad one stops start-up. */
export async function podRenderer(
  settings: Settings,
  client: KubeClient,
  { env, tasks, log }: Shared,
): Promise<PodRenderer> {
  async function load<T>(
    name: 'podTemplate' | 'featureGateManifest',
    parse: (text: string, path: string) => T,
  ): Promise<T | undefined> {
    const path = settings[name];
    try {
      return path ? parse(await readFile(path, 'utf8'), path) : undefined;
    } catch (error) {
      throw new PilotlightError('BadSetting', `${flagName(name)}: ${messageOf(error)}`);
    }
  }

  return new PodRenderer({
    client,
    ownerLease: LEASE,
    platform: settings.platform,
    overrides: settings.registryOverrides ?? [],
    mirrors: parseMirrors(env.OPENSHIFT_IMG_OVERRIDES),
    proxy: proxyVariablesIn(env),
    timeoutMs: settings.renderTimeout,
    template: (await load('podTemplate', parseTemplate)) ?? {},
    featureGateFile: await load('featureGateManifest', (text, path) => {
      if (!text.includes('FeatureGate')) throw new Error(`${path} holds no FeatureGate`);
      return { path, text };
    }),
    certificates: tasks,
    log,
  });
}
