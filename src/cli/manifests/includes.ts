// Finds the objects that an IgnitionPool includes among manifests.
import type { Finding } from '../../ignition/finding.ts';
import type { SourceLocation } from '../../ignition/syntax/source-location.ts';
import { textOf } from '../../ignition/syntax/tree.ts';
import type { IncludeRef } from '../../pools/ignition-pool/spec.ts';
import { errorAt, inObject, isEncrypted, type ManifestObject, warningAt } from './objects.ts';
import { isPoolSecret } from './pool-secrets.ts';

/** The object is not among the manifests, and nothing there would make it. */
const MISSING = 'include-missing';
/** The object is in the manifests in a form that only the cluster can read. */
export const SEALED = 'include-sealed';

/** Where the kinds that make a Secret in the cluster name it. By default it has their own name. */
const SECRET_NAME_BY_KIND = new Map([
  ['SealedSecret', ['spec', 'template', 'metadata', 'name']],
  ['ExternalSecret', ['spec', 'target', 'name']],
  ['Certificate', ['spec', 'secretName']],
]);

export type Resolved =
  { object: ManifestObject; finding?: undefined } | { object?: undefined; finding: Finding };

/** `at` is the entry of `spec.include`, where a finding is placed. */
export function resolveInclude(
  pool: ManifestObject,
  { kind, name }: IncludeRef,
  at: SourceLocation,
  objects: ManifestObject[],
): Resolved {
  const warn = (code: string, cause: string): Resolved => ({
    finding: inObject(pool, warningAt(at, code, `${kind} ${name} ${cause}`)),
  });
  const namesakes = objects.filter((one) => one.kind === kind && one.name === name);
  const object = inNamespaceOf(pool, namesakes);
  if (object && isPoolSecret(object)) {
    const message = `Secret ${name} is a pool with a token, which cannot be included`;
    return { finding: inObject(pool, errorAt(at, 'include-refused', message)) };
  }
  if (object && isEncrypted(object)) return warn(SEALED, 'is encrypted, so it is not read');
  if (object) return { object };

  const makers = objects.filter((one) => kind === 'Secret' && secretMadeBy(one) === name);
  const maker = inNamespaceOf(pool, makers);
  if (maker) return warn(SEALED, `is made from a ${maker.kind}, so it is not read`);
  return warn(MISSING, `is not among the manifests${hintFor(kind, name, namesakes, objects)}`);
}

/** Whether a finding says that an included object was not read. */
export function isUnread({ code }: Finding): boolean {
  return code === MISSING || code === SEALED;
}

/** A manifest without a namespace goes wherever it is applied, so it may be in that of any other. */
function inNamespaceOf(
  { namespace }: ManifestObject,
  candidates: ManifestObject[],
): ManifestObject | undefined {
  const possible = candidates.filter((one) => !namespace || !one.namespace);
  return (
    candidates.find((one) => one.namespace === namespace) ??
    (possible.length === 1 ? possible[0] : undefined)
  );
}

function secretMadeBy({ kind = '', name, location }: ManifestObject): string | undefined {
  const path = SECRET_NAME_BY_KIND.get(kind);
  return path && (textOf(location.at(...path).tree) ?? name);
}

function hintFor(
  kind: string,
  name: string,
  namesakes: ManifestObject[],
  objects: ManifestObject[],
): string {
  if (namesakes.length > 0) {
    return ` of the pool's namespace, but of ${namesakes.map((one) => one.namespace).join(' and ')}`;
  }
  const hashed = objects.find((one) => one.kind === kind && withoutHash(one.name) === name);
  return hashed
    ? `; kustomize has named it ${hashed.name}, which disableNameSuffixHash: true prevents`
    : '';
}

/** kustomize ends the name of an object that it generates with ten of these characters. */
export function withoutHash(name: string): string {
  return name.replace(/-[245-9bcdfghkmt]{10}(?=\/|$)/, '');
}
