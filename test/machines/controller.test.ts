import { expect, it, vi } from 'vitest';
import { parseInventory } from '../../src/machines/inventory/parse.ts';
import { MachineService } from '../../src/machines/service.ts';
import { saying } from '../support/configs.ts';
import { engine } from '../support/engine.ts';
import { templateOf } from '../support/machines.ts';
import { newRenderFixture } from '../support/render-fixture.ts';

it('refuses a render again without going over the machines, while nothing has changed', async () => {
  const fixture = await newRenderFixture({ 'worker/a.ign': saying('a') });
  const { store, tokens, log, signal } = fixture;
  async function* followFile() {
    yield parseInventory('machines.csv', Buffer.from('name,pool\nw-1,worker\n'));
  }
  const options = { store, tokens, engine, log, followFile, readFile: async () => undefined };
  const machines = await MachineService.open(options, signal);
  const first = fixture.lead();
  await fixture.until('worker');
  const served = fixture.pool('worker');
  fixture.write({ 'worker/own.bu.tpl': templateOf('{{.typo}}') });
  await expect.poll(() => fixture.pool('worker').render?.key).toContain('+');
  const broken = fixture.pool('worker');
  await first.stop();
  await store.pools.update('worker', () => ({ render: served.render }));

  const { gate } = machines.lead(signal);
  await expect.poll(() => machines.progress?.judged).toBeDefined();
  await expect.poll(() => store.index.machines.get('w-1')).toBeDefined();
  const write = vi.fn(async () => {});
  const offer = () => gate.admit(fixture.pool('worker'), broken.render!, write);
  await offer();
  const problems = vi.spyOn(machines.checks, 'problems');
  await offer();
  expect(problems).not.toHaveBeenCalled();
  const refusal = { message: expect.stringContaining('would break 1 machine') };
  expect(write.mock.calls).toMatchObject([[refusal], [refusal]]);
});
