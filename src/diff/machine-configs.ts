import { composeConfigs } from '../ignition/compose.ts';
import { Diagnostics } from '../ignition/diagnostics.ts';
import { type ConfigFile, isBootTemplate } from '../ignition/folder.ts';
import { type Fragment, layersOver, readFragment } from '../ignition/overlay/fragment.ts';
import { entriesOf, type List, LISTS } from '../ignition/overlay/lists.ts';
import { readPayload } from '../ignition/payload.ts';
import type { Config } from '../ignition/schema.ts';
import type { Fields } from '../ignition/shape.ts';
import { OLDEST_SPEC } from '../ignition/spec.ts';
import { scanPlaceholders } from '../ignition/templates/placeholders.ts';
import { TemplateSet } from '../ignition/templates/template-set.ts';
import { decodeText } from '../ignition/text.ts';
import type { Machine } from '../pools/machine.ts';
import { privatePathsOf } from './secrets.ts';

export interface Side {
  payload: Uint8Array;
  templates: ConfigFile[];
  machines: Machine[];
  checkInConfig?: string | undefined;
}

const NO_FRAGMENT: Fragment = { configs: [], replacesHostname: false };

/** Reads one revision once, and builds the config of each of its machines. */
export class MachineConfigs {
  readonly side: Side;
  readonly #base: Config;
  readonly #fragments = new Map<Machine, Fragment>();
  readonly #templates: TemplateSet;
  readonly #positions: Map<List, Map<string, number>>;
  readonly #bootScript: string;
  readonly #bootVariables: string[];

  constructor(side: Side) {
    const { payload, templates } = side;
    const base = readPayload(payload, new Diagnostics()) ?? { ignition: { version: OLDEST_SPEC } };
    const positionsIn = (list: List) =>
      new Map(entriesOf(base, list).map((entry, position) => [list.key(entry), position]));
    this.side = side;
    this.#base = base;
    this.#positions = new Map(LISTS.map((list) => [list, positionsIn(list)]));
    this.#templates = new TemplateSet(templates);
    const scripts = templates.filter(isBootTemplate);
    this.#bootScript = scripts.map(({ bytes }) => decodeText(bytes)).join('');
    this.#bootVariables = scanPlaceholders(this.#bootScript).flatMap((one) =>
      one.kind === 'variable' ? one.name : [],
    );
  }

  /** A machine that is not in this revision's inventory is taken for an ordinary node. */
  fragment(machine: Machine | undefined): Fragment {
    if (!machine) return NO_FRAGMENT;
    const fragment =
      this.#fragments.get(machine) ?? readFragment({ machine }, this.#templates, new Diagnostics());
    this.#fragments.set(machine, fragment);
    return fragment;
  }

  /** The paths that the payload makes private, or a template does on any machine. */
  privatePaths(): string[] {
    const { templates, machines } = this.side;
    const filled = templates.length > 0 ? machines.map((machine) => this.fragment(machine)) : [];
    return privatePathsOf([this.#base, ...filled.flatMap(({ configs }) => configs)]);
  }

  /** Merges a fragment over the touched entries of the payload, and gives the result as JSON has it. */
  excerpt(touched: Map<List, Set<string>>, fragment: Fragment): Config {
    const { ignition, kernelArguments } = this.#base;
    const config: Config = { ignition, kernelArguments };
    for (const [list, keys] of touched) {
      const entries = entriesOf(this.#base, list);
      const positions = [...keys].flatMap((key) => this.#positions.get(list)?.get(key) ?? []);
      const section = (config[list.section] ??= {}) as Fields;
      section[list.name] = positions.sort((a, b) => a - b).map((position) => entries[position]);
    }
    const merged = composeConfigs(layersOver([config], fragment), new Diagnostics());
    return JSON.parse(JSON.stringify(merged)) as Config;
  }

  /** What a machine's boot script is made from. */
  bootInputs({ variables }: Machine): unknown[] {
    return [this.#bootScript, ...this.#bootVariables.map((name) => variables[name])];
  }
}
