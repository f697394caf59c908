import type { Machine } from '../pools/machine.ts';
import type { Render } from '../pools/pool.ts';
import type { Templates } from '../pools/templates.ts';
import type { Cached } from './body-cache.ts';
import type { PayloadCache } from './cache.ts';
import type { NodeBodyResult, NodeVariant } from './variants.ts';

/** Returns what a machine gets. `templates` is a promise while they are read from the store. */
export function machineBody(
  cache: PayloadCache,
  render: Render,
  { name, variables }: Machine,
  templates: Templates | Promise<Templates>,
  form: Omit<NodeVariant, 'machine' | 'node'> = {},
): Cached<NodeBodyResult> {
  const build = (loaded: Templates): Cached<NodeBodyResult> =>
    cache.forNode(render, { ...form, machine: { name, variables, templates: loaded } });
  return templates instanceof Promise ? templates.then(build) : build(templates);
}
