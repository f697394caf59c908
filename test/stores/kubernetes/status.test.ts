import { describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { type FailureTag, taggedKey } from '../../../src/pools/failure-tag.ts';
import type { FailureCode, PoolRecord, Render } from '../../../src/pools/pool.ts';
import { statusEdits } from '../../../src/stores/kubernetes/status.ts';
import { readTokenSecret } from '../../../src/stores/kubernetes/token-secret.ts';
import { nodePoolSecret, packed } from '../../support/token-secret.ts';

const PREFIX = 'failed to generate payload: error getting ignition payload: ';

/** For an in-place pool whose Secret has the payload `earlier`, in a store that has none. */
function statusFor(record: Partial<PoolRecord>) {
  const { metadata, data } = nodePoolSecret(
    'worker',
    '',
    { payload: packed('earlier') },
    { upgradeType: 'InPlace' },
  );
  const secret = { metadata: { ...metadata, uid: 'uid', resourceVersion: '1' }, data };
  return statusEdits(
    secret,
    { ...readTokenSecret(secret).pool, ...record },
    {},
    async () => undefined,
  );
}

describe('the status of a token Secret', () => {
  it.each<[FailureCode, string, string, string, FailureTag?]>([
    [
      'InvalidConfig',
      'failed to decode and decompress config: cut',
      'InvalidConfig',
      '',
      'undecodable-config',
    ],
    ['InvalidConfig', 'config:1:1: error', 'InvalidConfig', PREFIX],
    [
      'InputPending',
      'cloud config hash mismatch in ConfigMap a',
      'CloudConfigPending',
      PREFIX,
      'cloud-config',
    ],
    ['InvalidConfig', 'failed to decode and decompress config: .yaml', 'InvalidConfig', PREFIX],
    ['InputPending', 'Secret cloud-pull-secret does not match', 'InputPending', PREFIX],
  ])('words %s, "%s", as HyperShift does', async (code, message, reason, prefix, tag) => {
    const failure = { key: taggedKey('key', tag), code, stage: 'input', message };
    expect(await statusFor({ failure })).toEqual({ reason, message: prefix + message });
  });

  it('offers no earlier payload for an upgrade while the current one cannot be read', async () => {
    const render = (text: string) => ({ digest: digestOf(text) }) as Render;
    expect(await statusFor({ render: render('earlier') })).toMatchObject({
      payload: packed('earlier'),
    });
    expect(await statusFor({ render: render('current') })).toMatchObject({ payload: null });
  });
});
