import { describe, expect, it } from 'vitest';
import { acceptedVersion, clientSpec, compareSpecs, specFor } from '../../src/ignition/spec.ts';

const TYPE = 'application/vnd.coreos.ignition+json';
const accept = (version: string) => `${TYPE};version=${version}, */*;q=0.1`;

describe('acceptedVersion', () => {
  it.each([
    [accept('3.3.0'), '3.3.0'],
    [`${TYPE}; version=2.4.0, ${TYPE}; version=1; q=0.5, */*; q=0.1`, '2.4.0'],
    [`text/html, ${TYPE.toUpperCase()} ; q=1 ; Version="3.1.0"`, '3.1.0'],
    [`${accept('3.2.0')}, ${accept('3.10.0')}`, '3.10.0'],
    [accept('new'), undefined],
    ['application/json;version=3.2.0', undefined],
    [TYPE, undefined],
    [undefined, undefined],
  ])('reads %s as %s', (header, version) => {
    expect(acceptedVersion(header)).toBe(version);
  });
});

describe('specFor', () => {
  it.each([
    ['3.0.0', '3.0.0'],
    ['3.4.1', '3.4.0'],
    ['3.4.0-experimental', '3.3.0'],
    ['3.10.0', '3.6.0'],
    ['4.0.0', '3.6.0'],
    ['2.4.0', undefined],
    ['nonsense', undefined],
  ])('gives a client of %s the spec %s', (version, spec) => {
    expect(specFor(version)).toBe(spec);
  });
});

describe('clientSpec', () => {
  it.each([
    [accept('3.3.0'), 'Ignition/2.14.0', '3.3.0'],
    ['*/*', 'curl/8', 'any'],
    [undefined, undefined, 'any'],
    [accept('2.2.0'), 'Ignition/2.0.1', '3.0.0'],
    [accept('2.2.0'), 'Ignition/v2.0.0-beta', '3.0.0'],
    [accept('2.2.0'), 'Ignition/0.32.0.1', 'none'],
    [accept('2.2.0'), undefined, 'none'],
  ])('answers %s from %s with %s', (header, userAgent, spec) => {
    expect(clientSpec(header, userAgent)).toBe(spec);
  });
});

it('orders specs oldest first', () => {
  expect((['3.6.0', '3.0.0', '3.2.0'] as const).toSorted(compareSpecs)).toEqual([
    '3.0.0',
    '3.2.0',
    '3.6.0',
  ]);
});
