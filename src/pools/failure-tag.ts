/** Marks a failure for which HyperShift expects a special `reason` or `message` in the Secret. */
export type FailureTag = 'cloud-config' | 'undecodable-config';

/** A stored failure has no field for its tag, so the tag is the first part of its key. */
export function taggedKey(key: string, tag: FailureTag | undefined): string {
  return tag ? `${tag}:${key}` : key;
}

export function hasTag({ key }: { key: string }, tag: FailureTag): boolean {
  return key.startsWith(taggedKey('', tag));
}
