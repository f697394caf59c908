import fc from 'fast-check';
import { expect, it } from 'vitest';
import { packFiles } from '../../../../src/renderers/pod/spec/input-secrets.ts';

const size = fc.oneof(fc.constantFrom(0, 1, 999_999, 1_000_000, 1_000_001), fc.nat(12_000_000));

it('packs any files into Secrets that are within the limit and give the files back', () => {
  const property = fc.property(fc.array(size, { maxLength: 4 }), (sizes) => {
    const files = new Map(sizes.map((bytes, at) => [`f${at}`, Buffer.alloc(bytes, `${at}bcdefg`)]));
    const secrets = packFiles(files, 'inputs');
    for (const { parts } of secrets) {
      expect(parts.reduce((sum, { bytes }) => sum + bytes.length, 0)).toBeLessThan(2 ** 20);
    }
    const parts = secrets.flatMap((one) => one.parts).sort((a, b) => (a.path < b.path ? -1 : 1));
    for (const [name, content] of files) {
      const own = parts.filter(({ path }) => path.startsWith(`${name}/`));
      expect(own).not.toHaveLength(0);
      expect(Buffer.concat(own.map(({ bytes }) => bytes)).equals(content)).toBe(true);
    }
  });
  fc.assert(property, { numRuns: 25 });
});
