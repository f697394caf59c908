import { digestOf } from '../base/digest.ts';
import { scanPlaceholders } from '../ignition/templates/placeholders.ts';
import type { Machine } from '../pools/machine.ts';
import type { Render } from '../pools/pool.ts';
import { encodeTemplates, type Templates } from '../pools/templates.ts';

interface ConfigTemplates {
  digest: string;
  variables: string[];
}

const summaries = new WeakMap<Templates, ConfigTemplates>();

/**
 * Returns a digest that changes when the machine's config may. A column that no template uses, and
 * the script for network boot, are no part of it.
 */
export function machineContent(render: Render, templates: Templates, machine: Machine): string {
  const summary = summaries.get(templates) ?? summarize(templates);
  summaries.set(templates, summary);
  const values = summary.variables.map((name) => machine.variables[name]);
  return digestOf(JSON.stringify([render.digest, summary.digest, values])).slice(0, 16);
}

function summarize({ files }: Templates): ConfigTemplates {
  const configs = files.filter(({ name }) => !/\.ipxe\.tpl$/i.test(name));
  const names = configs
    .flatMap(({ bytes }) => scanPlaceholders(Buffer.from(bytes).toString()))
    .flatMap((placeholder) => (placeholder.kind === 'variable' ? placeholder.name : []));
  return { digest: digestOf(encodeTemplates(configs)), variables: [...new Set(names)] };
}
