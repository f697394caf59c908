import { expect, it } from 'vitest';
import { ApiError } from '../../../../src/kube/errors.ts';
import { asRejection } from '../../../../src/renderers/pod/lifecycle/pod-creator.ts';

it.each([
  [403, 'exceeded quota', 'Unschedulable'],
  [400, 'admission webhook "a" denied the request', 'Unschedulable'],
  [500, 'Internal error occurred: failed calling webhook "a"', 'Unschedulable'],
  [500, 'etcdserver: request timed out', 'Unavailable'],
  [502, '', 'Unavailable'],
  [429, 'too many requests', 'Unavailable'],
  [undefined, '', 'Unavailable'],
])('a creation that ends in %s %j is %s', (status, detail, code) => {
  const error = new ApiError('create pods', { status, reason: 'Refused', detail });
  expect(asRejection('the pod', error)).toMatchObject({ code });
});

it('gives one fingerprint to rejections that differ only in their numbers', () => {
  const [first, second, other] = ['used: pods=10', 'used: pods=11', 'denied'].map((detail) => {
    const error = new ApiError('create pods', { status: 403, reason: 'Forbidden', detail });
    return (asRejection('the pod', error) as { fingerprint: string }).fingerprint;
  });
  expect(second).toBe(first);
  expect(other).not.toBe(first);
});
