import type { Logger } from 'pino';
import { unlessAborted } from '../../base/wait.ts';
import { ApiError } from '../../kube/errors.ts';
import type { PodSource } from '../../pools/source.ts';
import type { KeyPair } from '../../pools/store.ts';
import {
  type Plan,
  type Rendered,
  type Renderer,
  RenderError,
  renderKey,
  type Stage,
} from '../../render/renderer.ts';
import { oneLine } from './failures/log-cause.ts';
import { ImagePullError } from './failures/pod-status.ts';
import { type ClusterInputOptions, ClusterInputs } from './inputs/cluster-inputs.ts';
import { compareHashes } from './inputs/hash-checks.ts';
import { ControlPlaneWatcher } from './inputs/hosted-control-plane.ts';
import { type Files, type InputSnapshot, poolFiles, requireInputsOf } from './inputs/snapshot.ts';
import { fetchPayload } from './lifecycle/fetch-payload.ts';
import type { PodDefinition } from './lifecycle/pod-creator.ts';
import { PodManager, type PodManagerOptions } from './lifecycle/pod-manager.ts';
import { applyOverrides, isPinned } from './release/image-names.ts';
import { ImageMirrors } from './release/mirrors.ts';
import { MissingImagesError, type Release } from './release/release.ts';
import { ReleaseResolver } from './release/resolver.ts';
import { AUTHORITY_ANNOTATION, taskName } from './spec/labels.ts';
import { secretProxyVariables } from './spec/proxy.ts';
import { CA_BUNDLE_FILE, FEATURE_GATES, LOOKUP, renderSteps, SERVER } from './spec/steps.ts';

const REVISION = 'pod 2';
const IMAGE_REFERENCE = /^\w[\w./:@[\]-]{0,511}$/;
const RELEASE_FAULTS = /^(ImagePull|StepFailed|InvalidConfig)/;
const DEFAULT_GATES_WARNING =
  "the server's Role cannot list hostedcontrolplanes, so the default feature gates were used";

export interface PodRendererOptions extends PodManagerOptions, ClusterInputOptions {
  certificates: {
    createAuthority(): Promise<KeyPair>;
    issueServingCertificate(authority: KeyPair, hosts: string[]): Promise<KeyPair>;
  };
  log: Logger;
}

interface Order {
  key: string;
  source: PodSource;
  snapshot: InputSnapshot;
  warnings: string[];
  /** After a success, or a failure that may be the release's, its tag is looked up again. */
  lookAgain: boolean;
}

/** Runs a release's own machine-config programs in a short-lived pod, and fetches from it. */
export class PodRenderer implements Renderer<PodSource> {
  readonly #options: PodRendererOptions;
  readonly #controlPlane: ControlPlaneWatcher;
  readonly #inputs: ClusterInputs;
  readonly #podManager: PodManager;
  readonly #mirrors: ImageMirrors;
  readonly #lookups: ReleaseResolver;
  readonly #proxyFiles: Files;
  readonly #listeners = new Set<() => void>();
  /** The warnings that have been logged about the inputs as they are now. */
  readonly #warned = new Set<string>();
  #alarm: { at: number; timer: NodeJS.Timeout } | undefined;

  constructor(options: PodRendererOptions) {
    this.#options = options;
    this.#controlPlane = new ControlPlaneWatcher(options.client, options.log);
    this.#inputs = new ClusterInputs(options, this.#controlPlane, () => {
      this.#warned.clear();
      this.#notify();
    });
    this.#podManager = new PodManager(options);
    this.#mirrors = new ImageMirrors(options.mirrors ?? []);
    this.#lookups = new ReleaseResolver(this.#podManager, this.#mirrors);
    const proxy = Object.entries(secretProxyVariables(options.proxy ?? {}, options.template));
    this.#proxyFiles = new Map(proxy.map(([name, value]) => [name, Buffer.from(value)]));
  }

  /** Must have resolved before the first `plan`, or inputs that exist would count as missing. */
  open(signal: AbortSignal): Promise<void> {
    return this.#inputs.open(signal);
  }

  subscribe(listener: () => void, signal: AbortSignal): void {
    this.#listeners.add(listener);
    signal.addEventListener('abort', () => this.#listeners.delete(listener));
  }

  runAsLeader(term: AbortSignal): Promise<void> {
    return this.#podManager.collectGarbage(term);
  }

  plan(source: PodSource): Plan {
    const { release, config, osStream = '' } = source;
    if (!IMAGE_REFERENCE.test(release)) {
      throw new RenderError('InvalidConfig', "the Secret's `release` is not an image reference");
    }
    const snapshot = this.#inputs.snapshot();
    const warnings = this.#checkFreshness(source, snapshot);
    // A digest is the same image on every mirror. A tag need not be.
    const pulled = isPinned(release) ? release : applyOverrides(release, this.#options.overrides);
    // The controller is told the release's name on its mirror, which can change the payload.
    const mirrors = this.#mirrors.mirrorsOf(release);
    const key = renderKey(REVISION, release, pulled, config, osStream, snapshot.digest, ...mirrors);
    const order: Order = { key, source, snapshot, warnings, lookAgain: false };
    return {
      key,
      cost: 'costly',
      render: (signal, { requested = false } = {}) =>
        this.#render(order, !isPinned(release) && (requested || order.lookAgain), signal),
    };
  }

  /** Throws `InputPending`, or else returns a warning for each hash that is overruled. */
  #checkFreshness(source: PodSource, snapshot: InputSnapshot): string[] {
    const mismatches = compareHashes(source, snapshot, (name) => this.#inputs.changedAt(name));
    const pending = mismatches.find(({ ignoredFrom }) => ignoredFrom > Date.now());
    if (pending) {
      this.#replanAt(pending.ignoredFrom);
      throw new RenderError('InputPending', `${pending.message} yet`);
    }
    return mismatches.map(({ message: cause }) => {
      if (!this.#warned.has(cause)) this.#options.log.warn({ cause }, 'using the live object');
      this.#warned.add(cause);
      return `${cause}; the live object was used`;
    });
  }

  /** One timer is enough: when it fires, every pool is planned anew and sets the next. */
  #replanAt(at: number): void {
    if (this.#alarm && this.#alarm.at <= at) return;
    clearTimeout(this.#alarm?.timer);
    const ring = (): void => {
      this.#alarm = undefined;
      this.#notify();
    };
    this.#alarm = { at, timer: setTimeout(ring, at - Date.now()).unref() };
  }

  #notify(): void {
    for (const listener of this.#listeners) listener();
  }

  async *#render(
    order: Order,
    fresh: boolean,
    signal: AbortSignal,
  ): AsyncGenerator<Stage, Rendered> {
    try {
      const { bytes, warnings } = yield* this.#tryEachMirror(order, fresh, signal);
      order.lookAgain = true;
      this.#controlPlane.reportRelease([]);
      if (this.#controlPlane.forbidden && !this.#options.featureGateFile)
        warnings.push(DEFAULT_GATES_WARNING);
      return { bytes, warnings: [...order.warnings, ...warnings] };
    } catch (error) {
      order.lookAgain ||= error instanceof RenderError && RELEASE_FAULTS.test(error.code);
      if (error instanceof MissingImagesError) this.#controlPlane.reportRelease(error.tags);
      if (!(error instanceof ApiError)) throw error;
      const message = error.message.replace(/\/pilotlight-(render|lookup)-[\w-]+/g, '');
      throw new RenderError('Unreachable', oneLine(message));
    }
  }

  /** Starts one pod after another, until the node can pull the release's images or no mirror is left. */
  async *#tryEachMirror(
    order: Order,
    fresh: boolean,
    signal: AbortSignal,
  ): AsyncGenerator<Stage, Rendered> {
    const { source, snapshot } = order;
    const files = new Map([...this.#proxyFiles, ...snapshot.files, ...poolFiles(source)]);
    const query = { image: source.release, credentials: snapshot.hashes.pullSecret, fresh };
    let release: Release | undefined;
    yield { name: LOOKUP };
    for (;;) {
      const claim = this.#podManager.claim(taskName('render', order.key), signal);
      let mirrored: Release | undefined;
      try {
        let pod = await (fresh ? claim.clear() : claim.adopt());
        if (!pod) {
          release ??= yield* this.#lookups.find(query, signal);
          requireInputsOf(release.version, snapshot);
          yield { name: 'scheduling', detail: 'creating the pod' };
          mirrored = {
            ...release,
            gatesImage: this.#mirrors.choose(release.gatesImage),
            operatorImage: this.#mirrors.choose(release.operatorImage),
          };
          pod = await claim.start(
            await unlessAborted(this.#design(order, mirrored, files), signal),
          );
        }
        return yield* fetchPayload(pod, files, signal);
      } catch (error) {
        if (!(error instanceof ImagePullError && release && mirrored)) throw error;
        const image = error.step === FEATURE_GATES ? 'gatesImage' : 'operatorImage';
        this.#mirrors.recordFailure(release[image], mirrored[image], error);
      } finally {
        await claim.release();
      }
    }
  }

  async #design({ snapshot }: Order, release: Release, inputs: Files): Promise<PodDefinition> {
    const { certificates } = this.#options;
    const authority = await certificates.createAuthority();
    const { cert, key } = await certificates.issueServingCertificate(authority, [SERVER]);
    const files = new Map(inputs)
      .set('image-references', Buffer.from(release.references))
      .set('tls.crt', Buffer.from(cert))
      .set('tls.key', Buffer.from(key));
    // The bundle is read at each attempt, so that a retry sees a CA that was added meanwhile.
    const caBundle = this.#inputs.managementCaBundle;
    if (caBundle) files.set(CA_BUNDLE_FILE, Buffer.from(caBundle));
    const steps = renderSteps(release, {
      hasCloudConfig: snapshot.cloudConfig !== undefined,
      hasCaBundle: Boolean(caBundle),
      proxyVariables: [...this.#proxyFiles.keys()],
    });
    return { steps, files, annotations: { [AUTHORITY_ANNOTATION]: authority.cert } };
  }
}
