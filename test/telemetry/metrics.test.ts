import { expect, test } from 'vitest';
import { saying } from '../support/configs.ts';
import { newSite } from '../support/site.ts';

test('metrics count requests, renders and pools, and take no label from a request', async () => {
  const server = await newSite({ 'worker/a.ign': saying('hello'), 'bad/a.ign': '{' }).serve();
  await server.until('worker');
  await server.until('bad', 'failed');
  const token = await server.token('worker');
  await server.fetch(token, { headers: { nodepool: 'forged', 'user-agent': 'forged' } });
  await server.fetch(token, { method: 'HEAD' });
  await server.fetch(await server.token('bad'));
  await server.fetch('forged');
  await expect.poll(() => server.logs('request')).toHaveLength(4);

  const metric = (name: string, labels = {}) => server.metric(`ign_server_${name}`, labels);
  const expected: [name: string, labels: object, value: number][] = [
    ['get_request', { nodePool: 'worker' }, 1],
    ['payload_cache_total', {}, 1],
    ['payload_cache_miss_total', {}, 2],
    ['payload_generation_seconds_bucket', { le: '60' }, 1],
    ['requests_total', { pool: 'worker', outcome: 'served' }, 2],
    ['requests_total', { pool: 'bad', outcome: 'waiting', reason: 'render-failed' }, 1],
    ['requests_total', { pool: '', outcome: 'refused', reason: 'token-unknown' }, 1],
    ['request_duration_seconds_count', {}, 4],
    ['pool_state', { pool: 'worker', state: 'ready' }, 1],
    ['pool_state', { pool: 'bad', state: 'failed' }, 1],
    ['pool_state', {}, 2],
    ['render_stage_seconds_count', { renderer: 'merge', stage: 'validate' }, 1],
    ['render_failures_total', { code: 'InvalidConfig' }, 1],
    ['leader', {}, 1],
  ];
  for (const [name, labels, value] of expected)
    expect(await metric(name, labels), name).toBe(value);
  expect(await metric('cache_bytes')).toBeGreaterThan(0);
  expect(await metric('certificate_expiry_timestamp_seconds')).toBeGreaterThan(Date.now() / 1000);

  const text = await server.metrics();
  expect(text).toContain('\nign_server_token_rotation_total 0\n');
  expect(text).toContain('\nign_server_render_queue_depth 0\n');
  expect(text).not.toContain('forged');
});
