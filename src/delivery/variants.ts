import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { asBuffer } from '../base/bytes.ts';
import { type ConfigEngine, errorLine } from '../ignition/engine.ts';
import type { Finding } from '../ignition/finding.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import { compareSpecs, type Spec } from '../ignition/spec.ts';
import type { Variables } from '../ignition/templates/placeholders.ts';
import type { NodeToken } from '../pools/token-records.ts';
import type { Extra } from './slots.ts';

const compress = promisify(gzip);

export type NodeContent = Pick<NodeToken, 'hostname' | 'config'>;

/** The form in which one request needs a payload. */
export interface Variant {
  /** The newest spec that the client reads, if it says. */
  spec?: Spec | undefined;
  gzip?: boolean;
}

export interface MachineContent {
  name: string;
  variables: Variables;
  templates: { digest: string; files: ConfigFile[] };
}

/** A variant, and whatever one node gets on top of the payload. */
export interface NodeVariant extends Variant {
  node?: NodeContent | undefined;
  machine?: MachineContent | undefined;
  extra?: Extra | undefined;
}

export interface Body {
  bytes: Buffer;
  spec: Spec;
  hasKernelArguments: boolean;
}

/** What one node is sent. */
export interface NodeBody {
  chunks: Buffer[];
  /** How many of the bytes are held in memory for this node alone. */
  ownBytes: number;
  /** The warnings about the node's own content. */
  findings: Finding[];
  hasKernelArguments: boolean;
}

/** Why a payload cannot take some form. Each step below passes this on. */
export interface Unservable {
  reason: 'spec-too-old' | 'node-config-conflict';
  detail: string;
}

export type BodyResult = Body | Unservable;
export type NodeBodyResult = NodeBody | Unservable;

/** Says whether the node gets a body of its own in place of its pool's. */
export function hasOwnContent(node: NodeContent | undefined): boolean {
  return (node?.hostname ?? node?.config) !== undefined;
}

export async function inSpec(
  engine: ConfigEngine,
  body: BodyResult,
  spec: Spec,
): Promise<BodyResult> {
  if (!('bytes' in body) || compareSpecs(spec, body.spec) >= 0) return body;
  const { payload, findings } = await engine.lowerPayload(body.bytes, spec);
  if (!payload) return { reason: 'spec-too-old', detail: errorLine(findings) };
  return { ...body, spec, bytes: asBuffer(payload) };
}

export async function gzipped(body: BodyResult): Promise<BodyResult> {
  return 'bytes' in body ? { ...body, bytes: await compress(body.bytes) } : body;
}
