import type { Spec } from '../spec.ts';

/** A partition of the CoreOS image. Its copy on a mirrored disk is labelled `name-N`. */
export interface ImagePartition {
  name: string;
  sizeMiB?: number;
  typeGuid?: string;
}

/** How the boot disk of one architecture is laid out. */
export interface Layout {
  since: Spec;
  /** The partitions of a mirrored disk. A layout without them cannot be mirrored. */
  partitions?: ImagePartition[];
  /** Set where the root partition has no label, and so is found by its disk and number. */
  root?: { disk: RegExp; example: string; number: number };
  hasCex?: true;
}

const BIOS = { name: 'bios', sizeMiB: 1, typeGuid: '21686148-6449-6E6F-744E-656564454649' };
const PREP = { name: 'prep', sizeMiB: 4, typeGuid: '9E1A2D38-C612-4316-AA26-8B49521E5A8B' };
const RESERVED = { name: 'reserved', sizeMiB: 1, typeGuid: '8DA63339-0007-60C0-C436-083AC8230908' };
export const ESP = { name: 'esp', sizeMiB: 127, typeGuid: 'C12A7328-F81F-11D2-BA4B-00A0C93EC93B' };
const SYSTEM = [{ name: 'boot', sizeMiB: 384 }, { name: 'root' }];

export const DEFAULT_LAYOUT = 'x86_64';

export const LAYOUTS: ReadonlyMap<string, Layout> = new Map<string, Layout>([
  ['x86_64', { since: '3.2.0', partitions: [BIOS, ESP, ...SYSTEM] }],
  ['aarch64', { since: '3.2.0', partitions: [RESERVED, ESP, ...SYSTEM] }],
  ['ppc64le', { since: '3.2.0', partitions: [PREP, RESERVED, ...SYSTEM] }],
  ['s390x-virt', { since: '3.5.0', hasCex: true }],
  [
    's390x-eckd',
    {
      since: '3.5.0',
      hasCex: true,
      root: { disk: /\/dev\/dasd[a-z]$/, example: '/dev/dasda', number: 2 },
    },
  ],
  [
    's390x-zfcp',
    {
      since: '3.5.0',
      hasCex: true,
      root: { disk: /\/dev\/sd[a-z]$/, example: '/dev/sda', number: 4 },
    },
  ],
]);

/** The numbers that the image's partitions have, by label. */
export const IMAGE_PARTITION_NUMBERS: ReadonlyMap<string, number> = new Map([
  ['BIOS-BOOT', 1],
  ['PowerPC-PReP-boot', 1],
  ['EFI-SYSTEM', 2],
  ['boot', 3],
  ['root', 4],
]);
