import type { Finding } from '../ignition/finding.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import type { FailureTag } from './failure-tag.ts';

export const RENDERERS = ['merge', 'url', 'pod'] as const;
export type RendererName = (typeof RENDERERS)[number];

export interface CheckInSetting {
  /** A node that has not checked in this long after its fetch is overdue. */
  withinMs: number;
}

interface WithCheckIn {
  /** Present if nodes are asked to check in. It is no input of a render. */
  checkIn?: CheckInSetting | undefined;
}

export const PUBLISH_MODES = ['auto', 'manual', 'booted'] as const;
export type PublishMode = (typeof PUBLISH_MODES)[number];

interface WithPublishMode {
  /** When a new revision reaches the nodes; absent for `auto`. It is no input of a render. */
  publish?: PublishMode | undefined;
}

interface WithTemplates {
  /** The `.tpl` files, which are filled in for each machine. They are no part of the payload. */
  templates?: ConfigFile[];
}

export interface MergeSource extends WithTemplates, WithCheckIn, WithPublishMode {
  kind: 'merge';
  files: ConfigFile[];
  roles?: string[];
  /** The pool's folder, whose name may select a MachineConfig role. */
  folderName?: string;
  /** What was found while the files were gathered, such as a config that is left out. */
  findings?: Finding[];
}

/** A merge source whose files are left in the store, since they would double a payload's memory. */
export interface UnloadedSource extends WithTemplates, WithCheckIn, WithPublishMode {
  kind: 'unloaded';
  /** The render key that the files had when they were last read. */
  key: string;
  /** Reads the source as it is now, which may have another key. Never rejects. */
  load(): Promise<Source>;
}

export interface UrlSource extends WithTemplates, WithCheckIn, WithPublishMode {
  kind: 'url';
  url: string;
  /** PEM certificates to trust in place of the system's. */
  ca?: string;
  refreshMs: number;
}

export interface PodSource extends WithTemplates, WithCheckIn, WithPublishMode {
  kind: 'pod';
  /** The release image's pull spec. */
  release: string;
  /** Decoded YAML documents; may be empty. */
  config: Uint8Array;
  osStream?: string;
  /** When the token Secret was created, which is when its hashes were first expected. */
  createdAt: number;
  /** What the namespace's objects should hash to. An absent hash skips its check. */
  hashes: {
    pullSecret?: string;
    trustBundle?: string;
    configuration?: string;
    cloudConfig?: string;
  };
}

/** The pool's definition could not be read. The last good payload keeps serving. */
export interface InvalidSource extends WithCheckIn {
  kind: 'invalid';
  renderer: RendererName;
  message: string;
  /** The failure's code is `InvalidConfig` by default. */
  code?: 'InputMissing';
  tag?: FailureTag | undefined;
}

/** The pool's definition has not been read yet. Its stored payload serves, and nothing is rendered. */
export interface UnreadSource extends WithCheckIn {
  kind: 'unread';
}

/** The pool's folder or IgnitionPool is gone. Its tokens are kept, and nothing is served. */
export interface MissingSource {
  kind: 'missing';
  renderer: RendererName;
}

/** What a pool is rendered from. A store keeps the same object for as long as nothing changes. */
export type Source =
  | MergeSource
  | UnloadedSource
  | UrlSource
  | PodSource
  | InvalidSource
  | UnreadSource
  | MissingSource;

export function rendererOf(source: Source): RendererName {
  if (source.kind === 'unloaded' || source.kind === 'unread') return 'merge';
  return source.kind === 'invalid' || source.kind === 'missing' ? source.renderer : source.kind;
}
