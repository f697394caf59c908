import { describe, expect, it } from 'vitest';
import { parseRelease } from '../../../../src/renderers/pod/release/release.ts';
import { renderSteps } from '../../../../src/renderers/pod/spec/steps.ts';
import { imageReferences, RELEASE } from '../namespace.ts';

const gatesCommand = (version: string) => {
  const release = parseRelease(RELEASE, imageReferences(version));
  return renderSteps(release, { hasCloudConfig: false })[0]?.command;
};

describe('a release', () => {
  it.each([
    ['4.14.0-rc.1', '/usr/bin/cluster-config-operator'],
    ['4.14.40', '/usr/bin/cluster-config-operator'],
    ['4.15.0-0.nightly-2024-01-01-000000', '/usr/bin/render'],
    ['4.100.0', '/usr/bin/render'],
    ['5.0.0-ec.1+build', '/usr/bin/render'],
  ])('of version %s has its feature gates rendered by %s', (version, program) => {
    expect(gatesCommand(version)).toEqual(
      expect.arrayContaining([program, `--payload-version=${version}`]),
    );
  });

  it.each(['4.13.55', '4.9.0', '3.20.0'])('of version %s is too old', (version) => {
    expect(() => gatesCommand(version)).toThrow(
      `is OpenShift ${version}, and the pod renderer needs`,
    );
  });

  it('names the images that it lacks', () => {
    expect(() => parseRelease(RELEASE, imageReferences('4.19.0', ['pod']))).toThrow(
      'has no image machine-config-operator, cluster-config-api',
    );
  });

  it.each(['', '{"spec":', '[]', imageReferences('latest')])(
    'is not read from what is no release (%#)',
    (text) => {
      expect(() => parseRelease(RELEASE, text)).toThrow('is not an ImageStream');
    },
  );
});
