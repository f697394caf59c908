import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { asBuffer, type ConfigEngine, errorLine } from '../ignition/engine.ts';
import { isHostname } from '../ignition/hostname.ts';
import { compareSpecs, type Spec } from '../ignition/spec.ts';
import type { NodeToken } from '../pools/token-records.ts';

const compress = promisify(gzip);

export type NodeContent = Pick<NodeToken, 'hostname' | 'config'>;
export type NodeVariant = NodeContent & Pick<NodeToken, 'digest'>;

/** The form in which one request needs a payload. */
export interface Variant {
  /** The newest spec that the client reads, if it says. */
  spec?: Spec | undefined;
  gzip?: boolean;
  node?: NodeVariant | undefined;
}

export interface Body {
  bytes: Buffer;
  spec: Spec;
  hasKernelArguments: boolean;
}

/** A body, or why the payload cannot take that form. Each step below passes a failure on. */
export type BodyResult = Body | { reason: 'spec-too-old' | 'node-config-conflict'; detail: string };

/** Says whether the node gets a body of its own in place of its pool's. */
export function hasOwnContent(node: NodeContent | undefined): boolean {
  return (node?.hostname ?? node?.config) !== undefined;
}

export function addsOnlyHostname(node: NodeContent): node is { hostname: string } {
  return node.config === undefined && isHostname(node.hostname ?? '');
}

export async function withNodeContent(
  engine: ConfigEngine,
  body: BodyResult,
  { hostname, config }: NodeContent,
): Promise<BodyResult> {
  if (!('bytes' in body)) return body;
  const overlay = { hostname, config };
  const { payload, summary, findings } = await engine.overlayPayload(body.bytes, overlay);
  if (!payload || !summary) return { reason: 'node-config-conflict', detail: errorLine(findings) };
  return { ...summary, bytes: asBuffer(payload) };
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
