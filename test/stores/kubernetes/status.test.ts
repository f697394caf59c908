import { describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { type FailureTag, taggedKey } from '../../../src/pools/failure-tag.ts';
import type { FailureCode, Pool, Render } from '../../../src/pools/pool.ts';
import type { PayloadEncoding } from '../../../src/stores/kubernetes/in-place.ts';
import { statusEdits } from '../../../src/stores/kubernetes/status.ts';
import { readTokenSecret } from '../../../src/stores/kubernetes/token-secret.ts';
import { nodePoolSecret, packed } from '../../support/token-secret.ts';

const PREFIX = 'failed to generate payload: error getting ignition payload: ';

const render = (text: string) => ({ digest: digestOf(text) }) as Render;

/** For an in-place pool whose Secret has the payload `earlier`, in a store that has none. */
function statusFor(record: Partial<Pool>, payload = packed('earlier'), encoding?: PayloadEncoding) {
  const { metadata, data } = nodePoolSecret('worker', '', { payload }, { upgradeType: 'InPlace' });
  const secret = { metadata: { ...metadata, uid: 'uid', resourceVersion: '1' }, data };
  return statusEdits(
    secret,
    { ...readTokenSecret(secret).pool, ...record },
    {},
    { readPayload: async () => undefined, encoding: async () => encoding },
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
    // Version 0.1.0 stores no tag.
    ['InputPending', 'cloud config hash mismatch in ConfigMap b', 'CloudConfigPending', PREFIX],
    ['InvalidConfig', 'failed to decode and decompress config: .yaml', 'InvalidConfig', PREFIX],
    ['InputPending', 'Secret cloud-pull-secret does not match', 'InputPending', PREFIX],
  ])('words %s, "%s", as HyperShift does', async (code, message, reason, prefix, tag) => {
    const failure = { key: taggedKey('key', tag), code, stage: 'input', message };
    expect(await statusFor({ failure })).toEqual({ reason, message: prefix + message });
  });

  it("has no prefix of HyperShift's for a pool without a NodePool", async () => {
    const failure = {
      key: 'key',
      code: 'InvalidConfig',
      stage: 'merge',
      message: 'cause',
    } as const;
    expect(await statusFor({ failure, managed: false })).toMatchObject({ message: 'cause' });
  });

  it.each<[FailureCode, string, FailureTag?]>([
    ['InputPending', 'AsExpected'],
    ['InputPending', 'AsExpected', 'cloud-config'],
    ['InputMissing', 'InputMissing'],
  ])('reports %s as %s while a payload serves', async (code, reason, tag) => {
    const failure = { key: taggedKey('key', tag), code, stage: 'input', message: 'cause' };
    expect(await statusFor({ failure, render: render('earlier') })).toMatchObject({ reason });
  });

  it('offers no earlier payload of a pool without a NodePool', async () => {
    const payloadFor = async (text: string) =>
      (await statusFor({ managed: false, render: render(text) })).payload;
    expect(await payloadFor('earlier')).toEqual(Buffer.from(packed('earlier')));
    expect(await payloadFor('current')).toBeNull();
  });

  it.each<[string, PayloadEncoding | undefined, string | null]>([
    [packed('{}'), undefined, packed('{}')],
    [packed('{}'), 'plain', '{}'],
    ['{}', undefined, '{}'],
    ['{"cut', 'plain', null],
    ['H4sIcut', 'gzip', null],
  ])("keeps a NodePool's payload %s, for encoding %s, as %s", async (stored, encoding, kept) => {
    const { payload } = await statusFor({ render: render('current') }, stored, encoding);
    expect(payload?.toString() ?? null).toBe(kept);
  });
});
