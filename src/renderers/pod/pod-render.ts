import { unlessAborted } from '../../base/wait.ts';
import { ApiError } from '../../kube/errors.ts';
import type { PodSource } from '../../pools/source.ts';
import type { KeyPair } from '../../pools/store.ts';
import { type Rendered, RenderError, withoutNumbers, type Stage } from '../../render/renderer.ts';
import { ImagePullError } from './failures/pod-status.ts';
import { oneLine } from './failures/redact.ts';
import type { ClusterInputs } from './inputs/cluster-inputs.ts';
import type { ControlPlaneWatcher } from './inputs/hosted-control-plane.ts';
import { type Files, poolFiles } from './inputs/manifests.ts';
import { type InputSnapshot, requireInputsOf } from './inputs/snapshot.ts';
import { fetchPayload } from './lifecycle/fetch-payload.ts';
import type { PodDefinition } from './lifecycle/pod-creator.ts';
import type { PodManager } from './lifecycle/pod-manager.ts';
import { isPinned } from './release/image-names.ts';
import type { ImageMirrors } from './release/mirrors.ts';
import { MissingImagesError, type Release } from './release/release.ts';
import type { ReleaseResolver } from './release/resolver.ts';
import { AUTHORITY_ANNOTATION, taskName } from './spec/labels.ts';
import type { ProxyVariables } from './spec/proxy.ts';
import { CA_BUNDLE_FILE, FEATURE_GATES, LOOKUP, renderSteps, SERVER } from './spec/steps.ts';

/** The failures that another image under the same tag may cure. */
const RELEASE_FAILURES = ['ImagePullDenied', 'ImagePullFailed', 'StepFailed', 'InvalidConfig'];

/** What all renders of one server share. */
export interface RenderServices {
  certificates: {
    createAuthority(): Promise<KeyPair>;
    issueServingCertificate(authority: KeyPair, hosts: string[]): Promise<KeyPair>;
  };
  controlPlane: ControlPlaneWatcher;
  inputs: ClusterInputs;
  pods: PodManager;
  mirrors: ImageMirrors;
  releases: ReleaseResolver;
  proxy: ProxyVariables;
}

interface RenderInput {
  key: string;
  source: PodSource;
  snapshot: InputSnapshot;
  warnings: string[];
}

/** Renders one input: looks up its release, starts a pod, and fetches the payload from it. */
export class PodRender {
  readonly #input: RenderInput;
  readonly #services: RenderServices;
  /** Set by a success, or a failure that may be the release's, so that a tag is looked up again. */
  #tagMayHaveMoved = false;

  constructor(input: RenderInput, services: RenderServices) {
    this.#input = input;
    this.#services = services;
  }

  async *run(signal: AbortSignal, { requested = false } = {}): AsyncGenerator<Stage, Rendered> {
    const { controlPlane, inputs } = this.#services;
    const fresh = !isPinned(this.#input.source.release) && (requested || this.#tagMayHaveMoved);
    try {
      const { bytes, warnings } = yield* this.#tryEachMirror(fresh, signal);
      this.#tagMayHaveMoved = true;
      controlPlane.reportMissingImages([]);
      return { bytes, warnings: [...this.#input.warnings, ...warnings, ...inputs.warnings] };
    } catch (error) {
      this.#tagMayHaveMoved ||=
        error instanceof RenderError && RELEASE_FAILURES.includes(error.code);
      if (error instanceof MissingImagesError) controlPlane.reportMissingImages(error.tags);
      if (!(error instanceof ApiError)) throw error;
      // A pod's name differs between attempts, and the same cause must give the same message.
      const message = error.message.replace(/\/pilotlight-(render|lookup)-[\w-]+/g, '');
      throw new RenderError('Unreachable', oneLine(message), {
        fingerprint: withoutNumbers(message),
      });
    }
  }

  /** Starts one pod after another, until the node can pull each image or no mirror is left. */
  async *#tryEachMirror(fresh: boolean, signal: AbortSignal): AsyncGenerator<Stage, Rendered> {
    const { key, source, snapshot } = this.#input;
    const { pods, mirrors, releases, proxy } = this.#services;
    // The proxy variables come first, so that none is split between two Secrets.
    const variables = Object.entries(proxy).map(
      ([name, text]) => [name, Buffer.from(text)] as const,
    );
    const files: Files = new Map([...variables, ...snapshot.files, ...poolFiles(source)]);
    const query = { image: source.release, pullSecretHash: snapshot.hashes.pullSecret, fresh };
    let release: Release | undefined;
    yield { name: LOOKUP };
    for (;;) {
      const claim = pods.claim(taskName('render', key), signal);
      let mirrored: Release | undefined;
      try {
        let pod = await claim.adopt(fresh);
        if (!pod) {
          release ??= yield* releases.resolve(query, signal);
          requireInputsOf(release.version, snapshot);
          yield { name: 'scheduling', detail: 'creating the pod' };
          const gatesImage = mirrors.choose(release.gatesImage);
          mirrored = {
            ...release,
            gatesImage,
            operatorImage: mirrors.choose(release.operatorImage),
          };
          pod = await claim.start(await unlessAborted(this.#definePod(mirrored, files), signal));
        }
        return yield* fetchPayload(pod, files, signal);
      } catch (error) {
        if (!(error instanceof ImagePullError && release && mirrored)) throw error;
        const image = error.step === FEATURE_GATES ? 'gatesImage' : 'operatorImage';
        mirrors.recordFailure(release[image], mirrored[image], error);
      } finally {
        await claim.release();
      }
    }
  }

  async #definePod(release: Release, inputFiles: Files): Promise<PodDefinition> {
    const { certificates, inputs, proxy } = this.#services;
    const authority = await certificates.createAuthority();
    const { cert, key } = await certificates.issueServingCertificate(authority, [SERVER]);
    const files = new Map(inputFiles)
      .set('image-references', Buffer.from(release.references))
      .set('tls.crt', Buffer.from(cert))
      .set('tls.key', Buffer.from(key));
    // The bundle is read at each attempt, so that a retry sees a CA that was added meanwhile.
    const caBundle = inputs.managementCaBundle;
    if (caBundle) files.set(CA_BUNDLE_FILE, Buffer.from(caBundle));
    const steps = renderSteps(release, {
      hasCloudConfig: this.#input.snapshot.cloudConfig !== undefined,
      hasCaBundle: Boolean(caBundle),
      proxyVariables: Object.keys(proxy),
    });
    return { steps, files, annotations: { [AUTHORITY_ANNOTATION]: authority.cert } };
  }
}
