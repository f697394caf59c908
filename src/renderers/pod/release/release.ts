import * as z from 'zod';
import { tryParseJson } from '../../../base/json.ts';
import { RenderError } from '../../../render/renderer.ts';
import { isPinned } from './image-names.ts';

export const IMAGE_REFERENCES = '/release-manifests/image-references';

const VERSION = /^(\d+)\.(\d+)\.\d+(-[\dA-Za-z.-]+)?(\+[\dA-Za-z.-]+)?$/;

const imageStream = z.object({
  metadata: z.object({ name: z.string().max(128).regex(VERSION) }),
  spec: z.object({
    tags: z.array(z.object({ name: z.string(), from: z.object({ name: z.string() }).nullish() })),
  }),
});

/** What a render needs to know of a release image. */
export interface Release {
  /** The name under which the release image was found: its own, or that on a mirror. */
  image: string;
  version: string;
  /** The text of the release's `image-references` file. */
  references: string;
  operatorImage: string;
  gatesImage: string;
  /** In 4.14 another program, with other flags, renders the feature gates. */
  gatesTag: 'cluster-config-api' | 'cluster-config-operator';
}

export class MissingImagesError extends RenderError {
  readonly tags: string[];

  constructor(image: string, tags: string[]) {
    const message = `release ${image} has no image ${tags.join(', ')}`;
    super('InvalidConfig', message, { permanent: isPinned(image) });
    this.tags = tags;
  }
}

/** Throws `RenderError` unless `references` describes a release that can be rendered. */
export function parseRelease(image: string, references: string): Release {
  const stream = imageStream.safeParse(tryParseJson(references)).data;
  if (!stream) {
    const message = `${IMAGE_REFERENCES} in ${image} is not an ImageStream named after a version`;
    throw new RenderError('StepFailed', message);
  }
  const version = stream.metadata.name;
  if (isBefore(version, 4, 14)) {
    const message = `release ${image} is OpenShift ${version}, and the pod renderer needs 4.14 or later`;
    throw new RenderError('InvalidConfig', message, { permanent: true });
  }

  const gatesTag = isBefore(version, 4, 15) ? 'cluster-config-operator' : 'cluster-config-api';
  const tags = ['machine-config-operator', gatesTag];
  const images = tags.map((tag) => stream.spec.tags.find(({ name }) => name === tag)?.from?.name);
  const [operatorImage, gatesImage] = images;
  if (operatorImage && gatesImage) {
    return { image, version, references, operatorImage, gatesImage, gatesTag };
  }
  const missing = tags.filter((_, index) => !images[index]);
  throw new MissingImagesError(image, missing);
}

/** A pre-release has the programs of the version that it leads up to. */
export function isBefore(version: string, major: number, minor: number): boolean {
  const [itsMajor = 0, itsMinor = 0] = version.split('.').map(Number);
  return itsMajor === major ? itsMinor < minor : itsMajor < major;
}
