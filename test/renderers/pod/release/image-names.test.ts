import { describe, expect, it } from 'vitest';
import {
  applyOverrides,
  parseOverrides,
} from '../../../../src/renderers/pod/release/image-names.ts';

describe('--registry-overrides', () => {
  it.each(['', '='])('takes %j as none', (text) => {
    expect(parseOverrides(text)).toEqual([]);
  });

  it.each(['a.test', 'a.test=', '=b.test', 'a=b=c', 'a=b,'])('refuses %j', (text) => {
    expect(() => parseOverrides(text)).toThrow('expected SOURCE=MIRROR');
  });

  it.each([
    ['a.test/other:1', 'm.test/other:1'],
    ['a.test/ocp/release:1', 'n.test/release:1'],
    ['a.test/ocp@sha256:00', 'n.test@sha256:00'],
    ['a.test/ocp:1', 'n.test:1'],
    ['a.test/ocp-dev:1', 'm.test/ocp-dev:1'],
    ['a.test:5000/ocp:1', 'a.test:5000/ocp:1'],
    ['a.testing/ocp:1', 'a.testing/ocp:1'],
  ])('pulls %s as %s', (image, pulled) => {
    expect(applyOverrides(image, parseOverrides('a.test=m.test, a.test/ocp/=n.test/'))).toBe(
      pulled,
    );
  });
});
