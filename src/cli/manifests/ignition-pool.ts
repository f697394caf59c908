import type { Composed } from '../../ignition/compose.ts';
import type { Finding } from '../../ignition/finding.ts';
import { inspectFile } from '../../ignition/inspect.ts';
import { textOf } from '../../ignition/syntax/tree.ts';
import { folderOf, INLINE_CONFIG } from '../../pools/ignition-pool/object-reader.ts';
import { type IncludedObject, sourceOfSpec } from '../../pools/ignition-pool/source.ts';
import {
  API_VERSION,
  type IncludeRef,
  isObjectName,
  KIND,
  parseSpec,
  type PoolSpec,
} from '../../pools/ignition-pool/spec.ts';
import type { Machine } from '../../pools/machine.ts';
import type { Source } from '../../pools/source.ts';
import { composeSource } from '../config-paths.ts';
import { isUnread, resolveInclude } from './includes.ts';
import { errorAt, inObject, type ManifestObject, placeFinding } from './objects.ts';
import { assumingUnread, blameStandIns } from './stand-ins.ts';
import { type KeyValue, readKeys, unknownFields, valueOf } from './values.ts';

/** An IgnitionPool's manifest, read together with those of the objects that it includes. */
export class ManifestPool {
  readonly object: ManifestObject;
  /** What is wrong with the manifests themselves, and which included objects are not among them. */
  readonly findings: Finding[];
  /** The included objects that could not be read, such as `secret/join`. */
  readonly unread: string[] = [];
  readonly #spec: PoolSpec | undefined;
  readonly #included: IncludedObject[] = [];
  /** Where each object and each key is written, by the name that findings have for it. */
  readonly #places = new Map<string, { object: ManifestObject; key?: string; value?: KeyValue }>();

  constructor(object: ManifestObject, all: ManifestObject[]) {
    const at = object.location.at('spec');
    const parsed = parseSpec(valueOf(at.tree));
    this.object = object;
    this.findings = checkHeader(object);
    this.#spec = parsed.spec;
    if (!parsed.spec) {
      const error = errorAt(
        at.at(...(parsed.path as (string | number)[])),
        'invalid-spec',
        parsed.problem,
      );
      this.findings.push(inObject(object, { ...error, path: undefined }));
    }
    for (const [index, ref] of (parsed.spec?.include ?? []).entries()) {
      const resolved = resolveInclude(object, ref, at.at('include', index), all);
      if (resolved.object) this.#include(ref, resolved.object);
      else this.findings.push(resolved.finding);
      if (resolved.finding && isUnread(resolved.finding)) this.unread.push(folderOf(ref));
    }
  }

  /** The name that the pool has in a server of another namespace. */
  get fullName(): string {
    const { namespace, name } = this.object;
    return namespace ? `${namespace}:${name}` : name;
  }

  /** Gives undefined if the manifests have an error, or if every config is in an unread object. */
  async source({ withSecrets = true } = {}): Promise<Source | undefined> {
    if (!this.#spec || this.findings.some(({ severity }) => severity === 'error')) return undefined;
    const objects = this.#included.filter(({ kind }) => withSecrets || kind !== 'Secret');
    const source = await sourceOfSpec(this.object.name, this.#spec, objects, (file) =>
      Promise.resolve(inspectFile(file)),
    );
    const isWhole = this.unread.length === 0 && objects.length === this.#included.length;
    return isWhole ? source : assumingUnread(source);
  }

  /** Renders a source of this pool. The findings have their places in the manifests. */
  compose(source: Source | undefined, roles?: string[], machines?: Machine[]): Composed {
    const composed = source ? composeSource(source, roles, machines) : { findings: [] };
    const findings = composed.findings.map((finding) =>
      this.place(this.unread.length > 0 ? blameStandIns(finding) : finding),
    );
    return { ...composed, findings: [...this.findings, ...findings] };
  }

  /** Moves a finding about one of the pool's files, or else about the pool, into the manifests. */
  place(finding: Finding): Finding {
    const below = (step: string) => [step, finding.path].filter(Boolean).join(' > ');
    if (finding.file === INLINE_CONFIG) {
      const value = { location: this.object.location.at('spec', 'config'), isBase64: false };
      const inner = { ...finding, path: below(INLINE_CONFIG) };
      return placeFinding(inner, this.object, INLINE_CONFIG, value);
    }
    const place = this.#places.get(finding.file ?? '');
    const key = place?.key ?? '';
    const inner = { ...finding, path: below(key), ...(!place && { line: undefined }) };
    return placeFinding(inner, place?.object ?? this.object, key, place?.value);
  }

  #include(ref: IncludeRef, object: ManifestObject): void {
    const { keys, errors } = readKeys(object);
    const files = new Map([...keys].map(([key, { bytes }]) => [key, bytes]));
    this.findings.push(...errors);
    this.#included.push({ ...ref, files });
    this.#places.set(folderOf(ref), { object });
    for (const [key, value] of keys) {
      this.#places.set(`${folderOf(ref)}/${key}`, { object, key, value });
    }
  }
}

function checkHeader(object: ManifestObject): Finding[] {
  const { location, kind, name } = object;
  const errors: Finding[] = [];
  if (textOf(location.at('apiVersion').tree) !== API_VERSION) {
    errors.push(errorAt(location.at('apiVersion'), 'invalid-spec', `must be ${API_VERSION}`));
  }
  if (kind !== KIND) errors.push(errorAt(location.at('kind'), 'invalid-spec', `must be ${KIND}`));
  if (!isObjectName(name)) {
    const message = 'must be a name of lower-case letters, digits, and inner dashes and dots';
    errors.push(errorAt(location.at('metadata', 'name'), 'invalid-spec', message));
  }
  const ofFields = unknownFields(object, ['spec', 'status']);
  return [...errors.map((error) => inObject(object, error)), ...ofFields];
}
