import { addUntilAborted } from '../../base/listeners.ts';
import type { PodSource } from '../../pools/source.ts';
import { type Plan, type Renderer, RenderError, renderKey } from '../../render/renderer.ts';
import { type ClusterInputOptions, ClusterInputs } from './inputs/cluster-inputs.ts';
import { HashChecker } from './inputs/hash-checks.ts';
import { ControlPlaneWatcher } from './inputs/hosted-control-plane.ts';
import { PodManager, type PodManagerOptions } from './lifecycle/pod-manager.ts';
import { PodRender, type RenderServices } from './pod-render.ts';
import { applyOverrides, isPinned, type RegistryRules } from './release/image-names.ts';
import { ImageMirrors } from './release/mirrors.ts';
import { ReleaseResolver } from './release/resolver.ts';
import { secretProxyVariables } from './spec/proxy.ts';

const REVISION = 'pod 2';
const IMAGE_REFERENCE = /^\w[\w./:@[\]-]{0,511}$/;

export type PodRendererOptions = PodManagerOptions &
  ClusterInputOptions &
  Pick<RenderServices, 'certificates'>;

/** Runs a release's own machine-config programs in a short-lived pod, and fetches the payload. */
export class PodRenderer implements Renderer<PodSource> {
  readonly #overrides: RegistryRules;
  readonly #services: RenderServices;
  readonly #hashChecker: HashChecker;
  readonly #listeners = new Set<() => void>();

  constructor(options: PodRendererOptions) {
    const { client, certificates, template, log } = options;
    const notify = (): void => this.#listeners.forEach((listener) => listener());
    const controlPlane = new ControlPlaneWatcher(client, log);
    const inputs = new ClusterInputs(options, controlPlane, () => {
      this.#hashChecker.forgetWarnings();
      notify();
    });
    const pods = new PodManager(options);
    const mirrors = new ImageMirrors(options.mirrors ?? []);
    const releases = new ReleaseResolver(pods, mirrors);
    const proxy = secretProxyVariables(options.proxy ?? {}, template);
    this.#services = { certificates, controlPlane, inputs, pods, mirrors, releases, proxy };
    this.#hashChecker = new HashChecker(inputs, notify, log);
    this.#overrides = options.overrides;
  }

  /** Await this before the first `plan`, or inputs that exist would be reported as missing. */
  open(signal: AbortSignal): Promise<void> {
    return this.#services.inputs.open(signal);
  }

  subscribe(listener: () => void, signal: AbortSignal): void {
    addUntilAborted(this.#listeners, listener, signal);
  }

  runAsLeader(term: AbortSignal): Promise<void> {
    return this.#services.pods.collectGarbage(term);
  }

  plan(source: PodSource): Plan {
    const { release, config, osStream = '' } = source;
    if (!IMAGE_REFERENCE.test(release)) {
      throw new RenderError('InvalidConfig', "the Secret's `release` is not an image reference");
    }
    const snapshot = this.#services.inputs.snapshot();
    const warnings = this.#hashChecker.check(source, snapshot);
    // A digest is the same image in every registry, but a tag need not be.
    const pulled = isPinned(release) ? release : applyOverrides(release, this.#overrides);
    // The controller is told the release's name on its mirror, which can change the payload.
    const mirrors = this.#services.mirrors.mirrorsOf(release);
    const key = renderKey(REVISION, release, pulled, config, osStream, snapshot.digest, ...mirrors);
    const render = new PodRender({ key, source, snapshot, warnings }, this.#services);
    return { key, cost: 'costly', render: (signal, options) => render.run(signal, options) };
  }
}
