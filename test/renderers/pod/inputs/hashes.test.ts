import { describe, expect, it } from 'vitest';
import { hashBytes, hashData, hashText } from '../../../../src/renderers/pod/inputs/hashes.ts';

describe("HyperShift's hashes", () => {
  it.each([
    ['', '811c9dc5', '741638a5'],
    ['a', 'e40c292c', '7bddbdf5'],
    ['héllo', '4aa48540', 'dab29a3a'],
    ['{"auths":{}}', 'd9413892', '217e580d'],
  ])('of %j are %s as text and %s as bytes', (text, asText, asBytes) => {
    expect([hashText(text), hashBytes(Buffer.from(text))]).toEqual([asText, asBytes]);
  });

  it.each([
    [{}, ''],
    [{ a: '' }, '2ef3db0c'],
    [{ b: '2', a: '1' }, '020d940d'],
    [{ 'cloud.conf': '{}\n' }, '346245f8'],
  ])('of the ConfigMap data %j is %j', (data, hash) => {
    expect(hashData(data)).toBe(hash);
  });
});
